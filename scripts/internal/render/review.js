"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byID = id => document.getElementById(id);
const filters = byID("filters").elements;
const changes = all(".change");
const decided = (change, key) => change.querySelector(`.decision [name=${key}]`)?.value ?? "";
const contains = (text, part) => text.toLowerCase().includes(part.trim().toLowerCase());

function fits(change) {
  const { status, author, paths } = change.dataset;
  const verdict = decided(change, "verdict");
  return (filters.view.value !== "drift" || status === "picked-with-drift" && verdict !== "never")
    && ["", status].includes(filters.status.value)
    && ["", author].includes(filters.author.value)
    && ["", verdict || "none"].includes(filters.verdict.value)
    && [paths, ...all(".file", change).map(file => file.dataset.path)].some(path => contains(path, filters.path.value))
    && contains(change.querySelector("h3").textContent + "\n" + decided(change, "topic"), filters.search.value);
}

function filter() {
  const view = filters.view.value;
  byID("changes").hidden = view === "diff";
  byID("diff").hidden = view !== "diff";
  const shown = changes.filter(fits);
  const commits = new Set(shown.map(change => change.dataset.commit));
  for (const change of changes) change.hidden = !commits.has(change.dataset.commit);
  for (const section of all("section")) section.hidden = all(".change", section).every(change => change.hidden);
  for (const hunk of all("#diff tbody")) hunk.hidden = !all("[data-cause]", hunk).some(line => commits.has(line.dataset.cause));
  for (const file of all(".file")) file.hidden = !contains(file.dataset.path, filters.path.value) || all("tbody", file).every(hunk => hunk.hidden);
  if (view === "drift") for (const change of shown) change.querySelector(".hunks").open = true;
  byID("showing").textContent = `${shown.length} of ${changes.length} changes`;
}

// A link to a change shows it, whatever was filtered.
function reveal(id) {
  const change = changes.find(change => change.id === id);
  if (!change) return;
  if (change.hidden) byID("filters").reset();
  if (filters.view.value === "diff") filters.view.value = "changes";
  filter();
  for (const hunks of all(".hunks", change)) hunks.open = true;
  change.scrollIntoView();
}

// A JSON string is a YAML string too, once the characters that YAML forbids or takes for line breaks are escaped.
const quoted = text => JSON.stringify(text.toWellFormed())
  .replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, char => "\\u" + char.charCodeAt(0).toString(16).padStart(4, "0"));

function verdictFile() {
  const entries = changes.map(change => ({
    pr: change.dataset.pr, commit: change.dataset.commit,
    verdict: decided(change, "verdict"), topic: decided(change, "topic"), comment: decided(change, "comment"),
  })).filter(entry => entry.verdict || entry.topic || entry.comment).concat(JSON.parse(document.body.dataset.otherVerdicts) ?? []);
  const scalar = (key, value) => key === "verdict" || key === "pr" && /^\d+$/.test(value) ? value : quoted(value);
  const items = entries.map(entry => Object.entries(entry).filter(([, value]) => value).map(([key, value]) => `${key}: ${scalar(key, value)}`));
  return "version: 1\nchanges:\n" + items.map(keys => `  - ${keys.join("\n    ")}\n`).join("");
}

let exported = verdictFile();
byID("export").addEventListener("click", () => {
  exported = verdictFile();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([exported], { type: "application/yaml" }));
  link.download = "verdicts.yaml";
  link.click();
});
addEventListener("beforeunload", event => { if (verdictFile() !== exported) event.preventDefault(); });

byID("filters").addEventListener("input", filter);
byID("filters").addEventListener("submit", event => event.preventDefault());
addEventListener("click", event => { if (event.target.matches("a.tag")) reveal(event.target.hash.slice(1)); });
filter();
reveal(location.hash.slice(1));

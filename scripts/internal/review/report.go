package review

// Status says how a change stands between the two versions.
type Status string

// The statuses, in the order of a report.
const (
	Missing         Status = "missing"
	PartlyPicked    Status = "partly-picked"
	PickedWithDrift Status = "picked-with-drift"
	Picked          Status = "picked"
	OnlyInFrom      Status = "only-in-from"
)

// Statuses lists them in the order of a report.
var Statuses = []Status{Missing, PartlyPicked, PickedWithDrift, Picked, OnlyInFrom}

// Report explains the diff between two versions. Its JSON keys are stable.
type Report struct {
	From             End        `json:"from"`
	To               End        `json:"to"`
	MergeBases       []string   `json:"mergeBases"`
	Paths            []string   `json:"paths"`
	AddedLines       int        `json:"addedLines"`
	DeletedLines     int        `json:"deletedLines"`
	UnexplainedLines int        `json:"unexplainedLines"`
	Warnings         []string   `json:"warnings,omitempty"`
	Changes          []*Entry   `json:"changes"`
	Diff             []FileDiff `json:"diff"`
	// OtherVerdicts are those of the verdicts file that are for no change of this review. The web page exports them too.
	OtherVerdicts []Verdict `json:"-"`
}

// End is one of the two versions.
type End struct {
	Ref    string `json:"ref"`
	Commit string `json:"commit"`
}

// Ref names a change.
type Ref struct {
	// PR is null for a change with no number.
	PR     *int   `json:"pr"`
	Commit string `json:"commit"`
	// Label is "#123", or else the short hash.
	Label string `json:"label"`
	Title string `json:"title"`
	URL   string `json:"url,omitempty"`
}

// Entry is a change. A pair is listed once, under its change in TO.
type Entry struct {
	Ref
	Status Status `json:"status"`
	Author string `json:"author"`
	Date   string `json:"date"`
	// Files are where its lines show in this diff, and Lines is how many they are.
	Files        []string      `json:"files"`
	Lines        int           `json:"lines"`
	Counterparts []Counterpart `json:"counterparts,omitempty"`
	Notes        []string      `json:"notes,omitempty"`
	// Pick is set for a missing change.
	Pick *Forecast `json:"pick,omitempty"`
	// Touched are its files under the paths, whether or not they differ now. Only the web page uses them.
	Touched []string `json:"-"`
	// SideBySide compares a change with counterparts that differ from it. Only the web page shows it.
	SideBySide []SideBySide `json:"-"`
	// These are the reviewer's own.
	Verdict string `json:"verdict,omitempty"`
	Topic   string `json:"topic,omitempty"`
	Comment string `json:"comment,omitempty"`
}

// Counterpart is the same change on the other side, and why that is believed.
type Counterpart struct {
	Ref
	Evidence []string `json:"evidence"`
}

// The results of a Forecast.
const (
	PickClean    = "clean"
	PickNeeds    = "needs"
	PickConflict = "conflict"
	// PickUnknown means that the clone lacks a file that the merge needs.
	PickUnknown = "unknown"
)

// Forecast says what picking a change onto FROM would take, under the reviewed paths.
type Forecast struct {
	Result string `json:"result"`
	// Needs are the changes to pick first, in order.
	Needs []Ref `json:"needs,omitempty"`
	// Conflicts are the files in which it conflicts when picked alone.
	Conflicts []string `json:"conflicts,omitempty"`
	// Outside are the files that it touches outside the paths.
	Outside          []string `json:"outside,omitempty"`
	ConflictsOutside []string `json:"conflictsOutside,omitempty"`
}

// FileDiff is a file of the annotated diff.
type FileDiff struct {
	Path string `json:"path"`
	// Kind is "test", "docs", "generated" or empty.
	Kind string `json:"kind,omitempty"`
	// Facts are the differences that are not lines, such as a new name or mode.
	Facts []Run  `json:"facts,omitempty"`
	Hunks []Hunk `json:"hunks,omitempty"`
}

// Hunk is a hunk of the annotated diff.
type Hunk struct {
	Header string `json:"header"`
	Runs   []Run  `json:"runs"`
	// OldAt and NewAt count the lines before the hunk.
	OldAt, NewAt int `json:"-"`
}

// Run is a stretch of lines with one cause, or of context.
type Run struct {
	// Cause is the commit of an entry, Unexplained, or empty for context.
	Cause string   `json:"cause,omitempty"`
	Lines []string `json:"lines"`
}

// Unexplained is the cause of lines that no change accounts for.
const Unexplained = "unexplained"

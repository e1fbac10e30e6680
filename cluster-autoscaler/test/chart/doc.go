// Package chart tests what the Helm chart renders, with the Helm that the variable HELM names. It
// also generates the chart's schema and values reference.
package chart

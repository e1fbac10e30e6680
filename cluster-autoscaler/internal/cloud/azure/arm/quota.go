package arm

import (
	"regexp"
	"strconv"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Compute words a quota's figures in one way, and AKS in two.
var (
	computeQuota  = regexp.MustCompile(`(?i)Current Limit: (?P<limit>\d+).*Current Usage: (?P<used>\d+).*Additional Required: (?P<asked>\d+)`)
	regionalQuota = regexp.MustCompile(`(?i)left regional vcpu quota (?P<limit>-?\d+), requested quota (?P<asked>\d+)`)
	familyQuota   = regexp.MustCompile(`(?i)requested (?P<asked>\d+), remaining (?P<limit>-?\d+)`)
	familyName    = regexp.MustCompile(`(?i)\bstandard[\w ]*?Family`)
)

// Quota is what a refusal says of the quota that it hit, in cores.
type Quota struct {
	Left, Asked int
	// Family is the family of VM sizes that it limits, or "" for all.
	Family string
}

// QuotaOf reads the figures of a quota error, if it has any.
func QuotaOf(e *cloud.Error) (_ Quota, known bool) {
	for _, form := range []*regexp.Regexp{computeQuota, regionalQuota, familyQuota} {
		figures := map[string]int{}
		for i, text := range form.FindStringSubmatch(e.Message) {
			figures[form.SubexpNames()[i]], _ = strconv.Atoi(text)
		}
		if left, asked := max(figures["limit"]-figures["used"], 0), figures["asked"]; e.Class == cloud.Quota && left < asked {
			return Quota{Left: left, Asked: asked, Family: familyName.FindString(e.Message)}, true
		}
	}
	return Quota{}, false
}

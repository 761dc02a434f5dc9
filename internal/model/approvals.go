package model

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/model/impact"
)

// AllowDeleteTrailer is the key of the commit trailer with which a person approves one deletion.
const AllowDeleteTrailer = "Fluxstrap-Allow-Delete"

// History has the messages of the commits since the base.
type History struct {
	Messages []string
	// Truncated says that the clone is shallow, and lacks some of those commits.
	Truncated bool
	// Behind says that the base has commits which the change lacks.
	Behind bool
}

// approvals are the objects that the trailers name, as "Kind/namespace/name" in lower case.
type approvals []string

// trailer matches on any line, because a squash merge moves a trailer into the body and may indent it.
// As in Git, the value may be on the next line.
var trailer = regexp.MustCompile(`(?im)^[ \t]*` + AllowDeleteTrailer + `[ \t]*:\s*(\S+)[ \t\r]*$`)

func approvalsIn(messages []string) (names approvals) {
	for _, message := range messages {
		for _, match := range trailer.FindAllStringSubmatch(message, -1) {
			names = append(names, strings.ToLower(match[1]))
		}
	}
	return names
}

func (a approvals) names(id object.ObjMetadata) bool {
	return slices.Contains(a, strings.ToLower(ssautils.FmtObjMetadata(id)))
}

// cover reports whether a trailer names a deletion, or one from which it follows.
func (a approvals) cover(d impact.Deletion) bool {
	return a.names(d.ID) || slices.ContainsFunc(d.Follows, a.names)
}

// TrailersFor returns the fewest lines that approve all the deletions, and name no other object.
func TrailersFor(deletions []impact.Deletion) (lines []string) {
	var names approvals
	// A deletion follows from more objects than each of those does, so this puts the outermost first.
	outermostFirst := func(a, b impact.Deletion) int { return len(a.Follows) - len(b.Follows) }
	for _, d := range slices.SortedStableFunc(slices.Values(deletions), outermostFirst) {
		if !names.cover(d) {
			names = append(names, strings.ToLower(ssautils.FmtObjMetadata(d.ID)))
			lines = append(lines, AllowDeleteTrailer+": "+ssautils.FmtObjMetadata(d.ID))
		}
	}
	return lines
}

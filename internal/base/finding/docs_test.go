package finding

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestEveryCheckIsDocumented(t *testing.T) {
	matches := func(file, pattern string) [][]string {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return regexp.MustCompile(pattern).FindAllStringSubmatch(string(content), -1)
	}
	declared, documented := map[ID]bool{}, map[ID]bool{}
	for _, m := range matches("ids.go", `ID = "(.+)"`) {
		declared[ID(m[1])] = slices.Contains(Waivable(), ID(m[1]))
	}
	for _, m := range matches("../../../docs/checks.md", "(?m)^\\| `([a-z.-]+)` \\| (yes|no) (?:\\| [^|]+ ){2,3}\\|$") {
		documented[ID(m[1])] = m[2] == "yes"
	}
	if len(declared) == 0 || !maps.Equal(declared, documented) {
		t.Errorf("docs/checks.md must have a row for each ID, saying whether it can be allowed:\ncode %v\ndocs %v", declared, documented)
	}
}

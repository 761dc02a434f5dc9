package scan

import (
	"strings"
	"testing"
)

func TestAWordIsFoundAtAnyPlace(t *testing.T) {
	for before := 8<<10 - 30; before < 8<<10+30; before++ {
		padding := strings.Repeat(".", before)
		files := repo{"with": padding + "FluxInstance" + padding, "without": padding + "FluxIn" + padding + "stance"}
		for name := range files {
			if found, err := Mentions(files, name, "x-y", "FluxInstance"); err != nil || found != (name == "with") {
				t.Fatalf("%s, after %d bytes: got %t and %v", name, before, found, err)
			}
		}
	}
}

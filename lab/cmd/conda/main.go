// Command conda prints the bin folder of a conda-forge package, which it fetches into the lab's cache if need be.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: conda PACKAGE VERSION")
		os.Exit(2)
	}
	cache, err := tools.UserCache(os.Stderr)
	var bin string
	if err == nil {
		bin, err = cache.Conda(context.Background(), os.Args[1], os.Args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "conda:", err)
		os.Exit(1)
	}
	fmt.Println(bin)
}

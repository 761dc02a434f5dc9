package report

import "github.com/fluxstrap/fluxstrap/internal/config"

// Version is the result of the version command.
type Version struct {
	Fluxstrap string `json:"fluxstrap"`
	Flux      string `json:"flux"`
}

func (v Version) String() string {
	return "fluxstrap " + v.Fluxstrap + " (installs Flux " + v.Flux + " by default)"
}

// Version shows the versions.
func (p *Printer) Version(v Version) {
	if p.output == config.JSON {
		p.encode(v)
	}
	p.printVerbatim(v.String())
}

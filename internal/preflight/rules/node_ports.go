package rules

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// NodePorts finds two Services that ask for the same node port. The API server gives it to one, for every protocol.
func (Catalog) NodePorts() Rule {
	return Rule{IDs: []finding.ID{finding.BuildDuplicate}, Needs: Tree, Run: nodePorts}
}

func nodePorts(p *Pass) (findings finding.List) {
	owners := map[int64]scan.Object{}
	isService := func(o scan.Object) bool { return o.GetAPIVersion() == "v1" && o.GetKind() == kindService }
	for _, b := range p.Tree.Builds() {
		for _, service := range kube.Where(b.Objects, isService) {
			for i, port := range mapsAt(service, "spec.ports[]") {
				number, _ := port["nodePort"].(int64)
				switch first, isTaken := owners[number]; {
				case number == 0 || p.Suspended[b.Ref()] || kube.IsIgnoredByFlux(service.Unstructured):
				case !isTaken:
					owners[number] = service
				case first.Ref() != service.Ref():
					at := p.Field(service, fmt.Sprintf("spec.ports[%d].nodePort", i))
					findings = append(findings, p.Report(b, at, Shared, finding.BuildDuplicate.
						Newf("%s and %s have the same node port, %d", first.Ref(), service.Ref(), number).
						With("the first is in "+first.File).Fixf("give one of them another nodePort, or none")))
				}
			}
		}
	}
	return findings
}

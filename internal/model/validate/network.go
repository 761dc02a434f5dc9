package validate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

func (c *checker) service(spec corev1.ServiceSpec) {
	c.looksWhole = len(spec.Selector) > 0
	c.labels("spec.selector", spec.Selector)
	c.format("spec.type", string(spec.Type), oneOf("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"))
	isHeadless := spec.ClusterIP == corev1.ClusterIPNone || slices.Contains(spec.ClusterIPs, corev1.ClusterIPNone)
	isExposed := spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
	c.rejectIf(isHeadless && isExposed, "spec.clusterIP", "must not be None for the type "+string(spec.Type))
	needsPorts := !isHeadless && spec.Type != corev1.ServiceTypeExternalName &&
		c.knows("spec.type", "spec.clusterIP", "spec.clusterIPs")
	c.doubtIf(needsPorts && len(spec.Ports) == 0, "spec.ports", "is required")

	names := map[string]bool{}
	for i, port := range spec.Ports {
		field := item("spec.ports", i)
		c.missingIf(port.Name == "" && len(spec.Ports) > 1, field+".name", "is required when there are several ports")
		c.format(field+".name", port.Name, validation.IsDNS1123Label)
		c.unique(field+".name", port.Name, names)
		c.portNumber(field+".port", port.Port)
		c.format(field+".protocol", string(port.Protocol), isProtocol)
		c.targetPort(field+".targetPort", port.TargetPort)
		c.rejectIf(port.NodePort != 0 && spec.Type == corev1.ServiceTypeClusterIP, field+".nodePort",
			"must not be set for the type ClusterIP")
	}
}

// ingress finds no fault that another owner could repair, because the lists of an Ingress are atomic.
func (c *checker) ingress(spec networkingv1.IngressSpec) {
	if spec.DefaultBackend != nil && spec.DefaultBackend.Service != nil {
		c.format("spec.defaultBackend.service.name", spec.DefaultBackend.Service.Name, validation.IsDNS1123Label)
	}
	for i, tls := range spec.TLS {
		for j, host := range tls.Hosts {
			c.format(item(item("spec.tls", i)+".hosts", j), host, isHost)
		}
	}
	for i, rule := range spec.Rules {
		field := item("spec.rules", i)
		c.format(field+".host", rule.Host, isHost)
		c.rejectIf(netutils.ParseIPSloppy(rule.Host) != nil, field+".host", "must be a DNS name, and not an IP address")
		if rule.HTTP == nil {
			continue
		}
		c.rejectIf(len(rule.HTTP.Paths) == 0, field+".http.paths", "is required")
		for j, path := range rule.HTTP.Paths {
			c.ingressPath(item(field+".http.paths", j), path)
		}
	}
}

func isHost(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return validation.IsDNS1123Subdomain(host)
}

func (c *checker) ingressPath(at string, path networkingv1.HTTPIngressPath) {
	pathType := ptr.Deref(path.PathType, "")
	c.required(at+".pathType", string(pathType), oneOf("Exact", "Prefix", "ImplementationSpecific"))
	needsPath := pathType == networkingv1.PathTypeExact || pathType == networkingv1.PathTypePrefix
	c.rejectIf((needsPath || path.Path != "") && !strings.HasPrefix(path.Path, "/"), at+".path", "must start with /")

	service := path.Backend.Service
	c.rejectIf((service == nil) == (path.Backend.Resource == nil), at+".backend", "needs either service or resource")
	if service == nil {
		return
	}
	at += ".backend.service"
	c.required(at+".name", service.Name, validation.IsDNS1123Label)
	c.rejectIf((service.Port.Name == "") == (service.Port.Number == 0), at+".port", "needs either name or number")
	c.format(at+".port.name", service.Port.Name, validation.IsValidPortName)
}

func (c *checker) networkPolicy(spec networkingv1.NetworkPolicySpec) {
	for i, policyType := range spec.PolicyTypes {
		c.format(item("spec.policyTypes", i), string(policyType), oneOf("Ingress", "Egress"))
	}
	for i, rule := range spec.Ingress {
		c.policyRule(item("spec.ingress", i), "from", rule.From, rule.Ports)
	}
	for i, rule := range spec.Egress {
		c.policyRule(item("spec.egress", i), "to", rule.To, rule.Ports)
	}
}

func (c *checker) policyRule(
	at, direction string, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort,
) {
	for i, port := range ports {
		c.format(item(at+".ports", i)+".protocol", string(ptr.Deref(port.Protocol, "")), isProtocol)
	}
	for i, peer := range peers {
		field := item(at+"."+direction, i)
		hasSelector := peer.PodSelector != nil || peer.NamespaceSelector != nil
		c.rejectIf(hasSelector == (peer.IPBlock != nil), field, "needs either ipBlock or selectors")
		if peer.IPBlock != nil {
			_, _, err := netutils.ParseCIDRSloppy(peer.IPBlock.CIDR)
			c.rejectIf(err != nil, field+".ipBlock.cidr",
				"must be a range such as 10.0.0.0/8"+variableHint(peer.IPBlock.CIDR))
		}
	}
}

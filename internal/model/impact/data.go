package impact

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// No API says that a custom resource stands for stored data, so its kind and its group have to.
var (
	// storageKind matches the kinds that mean storage in any API group.
	storageKind = regexp.MustCompile(`(?i:database|bucket|bucketclaim|volume|volumesnapshot|volumesnapshotcontent|` +
		`disk|filesystem|fileshare|blockpool|storagepool|postgres(ql)?|mysql|mssql|redis|valkey|etcd)$|` +
		`DB$|^(DB|SQL)(Instance|Cluster)$|^Ceph(Cluster|ObjectStore)$|^(Kafka|KafkaTopic|KafkaNodePool|Elasticsearch)$`)
	// storageProduct matches a word in the API group or the kind of a database, a queue or a storage system.
	storageProduct = regexp.MustCompile(`(?i)sql|postgres|mariadb|mongo|redis|valkey|dragonfly|percona|cassandra|` +
		`k8ssandra|scylla|clickhouse|cockroach|crdb|couch|pingcap|vitess|yugabyte|neo4j|influx|dynamodb|docdb|` +
		`\brds\b|spanner|bigtable|bigquery|elasticache|opensearch|rabbitmq|redpanda|jetstream|etcd|zookeeper|` +
		`\bmin\.io|seaweed|linstor|piraeus|stackgres|kubeblocks|\bstorage\.`)
	// storageUnit matches the kinds with which such a product names the thing that has the data.
	storageUnit = regexp.MustCompile(`(Cluster|Instance|Installation|Datacenter|Server|Tenant|Table|Dataset|Stream|` +
		`Queue|KeyValue|Account|Container|Community|Replication|Failover|Dragonfly|Redpanda|Seaweed)$`)
)

// kindHoldsData reports whether the deletion of any object of a kind can destroy data.
func kindHoldsData(kind schema.GroupKind) bool {
	switch {
	case slices.Contains([]schema.GroupKind{namespaceKind, claimKind, volumeKind, crdKind}, kind):
		return true
	case scan.IsBuiltIn(kind.Group), strings.HasSuffix(kind.Group, ".fluxcd.io"):
		return false
	}
	return storageKind.MatchString(kind.Kind) ||
		storageProduct.MatchString(kind.Group+" "+kind.Kind) && storageUnit.MatchString(kind.Kind)
}

// holdsData reports whether the deletion of an object can destroy data. The object is nil if it was not read.
func holdsData(kind schema.GroupKind, live *unstructured.Unstructured) bool {
	if live == nil {
		return kindHoldsData(kind) || kind == helmReleaseKind
	}
	o := scan.Object{Unstructured: live}
	if kind == statefulSetKind {
		return o.Field("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
	}
	// Crossplane and CloudNativePG can leave the real thing in place.
	orphans := o.Field("spec.deletionPolicy") == "Orphan"
	retains := kind == schema.GroupKind{Group: "postgresql.cnpg.io", Kind: "Database"} &&
		o.Field("spec.databaseReclaimPolicy") != "delete"
	return kindHoldsData(kind) && !orphans && !retains
}

var (
	documentStart = regexp.MustCompile(`(?m)^---.*`)
	literalType   = regexp.MustCompile(`(?m)^(apiVersion|kind): *["']?([\w./-]+)["']?\s*$`)
	// silentLine matches a comment, and a template action that prints nothing.
	silentLine = regexp.MustCompile(`(?m)^\s*(#.*|\{\{-? *(if|else|end|range|with|/\*|\$\w+ *:?=)[^{}]*\}\})\s*$`)
	// topLevelAction matches an action at the start of a line that is not indented, which can print whole objects.
	topLevelAction = regexp.MustCompile(`(?m)^\{\{[^{}]*\}\}`)
)

// chartHoldsNoData reports whether the templates of a chart in the repository show that it makes no object with data.
func chartHoldsNoData(files scan.Files, dir string) bool {
	for _, file := range files.Paths() {
		name, inChart := strings.CutPrefix(file, strings.TrimPrefix(dir+"/", "./"))
		isTemplate := strings.HasPrefix(name, "templates/") && !strings.HasPrefix(path.Base(name), "_") &&
			path.Base(name) != "NOTES.txt"
		listsDependencies := name == "Chart.yaml" || name == "requirements.yaml"
		switch {
		case inChart && strings.HasPrefix(name, "charts/"):
			return false
		case !inChart || !isTemplate && !listsDependencies:
			continue
		}
		content, err := files.Read(file)
		if err != nil || listsDependencies && strings.Contains(string(content), "dependencies:") {
			return false
		}
		if isTemplate && !all(documentStart.Split(string(content), -1), templateHoldsNoData) {
			return false
		}
	}
	return true
}

func templateHoldsNoData(document string) bool {
	document = silentLine.ReplaceAllString(document, "")
	if strings.TrimSpace(document) == "" {
		return true
	}
	for _, action := range topLevelAction.FindAllString(document, -1) {
		if !strings.Contains(action, "indent") {
			return false
		}
	}
	fields := map[string]string{}
	for _, match := range literalType.FindAllStringSubmatch(document, -1) {
		if fields[match[1]] != "" && match[1] == "kind" {
			return false // a condition chooses the kind
		}
		fields[match[1]] = match[2]
	}
	kind := schema.FromAPIVersionAndKind(fields["apiVersion"], fields["kind"]).GroupKind()
	bringsOthers := slices.Contains([]string{"", "List", "StatefulSet", "HelmRelease", "Kustomization"}, kind.Kind)
	return fields["apiVersion"] != "" && !bringsOthers && !kindHoldsData(kind)
}

package impact

import (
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

// containers are the kinds whose deletion takes a Namespace, a cluster, a cloud's resources or a Helm release along.
func containers() []schema.GroupKind {
	return []schema.GroupKind{
		{Group: "project.openshift.io", Kind: "Project"},
		{Group: "hnc.x-k8s.io", Kind: "SubnamespaceAnchor"},
		{Group: "capsule.clastix.io", Kind: "Tenant"},
		{Group: "cluster.x-k8s.io", Kind: "Cluster"},
		{Group: "resources.azure.com", Kind: "ResourceGroup"},
		{Group: "azure.upbound.io", Kind: "ResourceGroup"},
		{Group: "tf.upbound.io", Kind: "Workspace"},
		{Group: "helm.cattle.io", Kind: "HelmChart"},
	}
}

// asksToDestroy reports whether a spec has one of the fields with which operators delete data together with its object.
func asksToDestroy(o scan.Object) bool {
	spec, _ := o.Object["spec"].(map[string]any)
	return o.Field("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete" || // StatefulSet, Prometheus
		spec["dataVolumeTemplates"] != nil || // KubeVirt
		spec["destroyResourcesOnDeletion"] == true || // Terraform
		spec["removePvcAfterDelete"] == true // VictoriaMetrics
}

// kindHoldsData reports whether the deletion of any object of a kind can destroy data.
func kindHoldsData(kind schema.GroupKind) bool {
	switch {
	case slices.Contains([]schema.GroupKind{namespaceKind, claimKind, volumeKind, crdKind}, kind),
		slices.Contains(containers(), kind):
		return true
	case scan.IsBuiltIn(kind.Group), strings.HasSuffix(kind.Group, ".fluxcd.io"):
		return false
	}
	return storageKind.MatchString(kind.Kind) ||
		storageProduct.MatchString(kind.Group+" "+kind.Kind) && storageUnit.MatchString(kind.Kind)
}

// HoldsData reports whether the deletion of an object can destroy data. The object is nil if it was not read.
func HoldsData(kind schema.GroupKind, live *unstructured.Unstructured) bool {
	if live == nil {
		return kindHoldsData(kind) || kind == helmReleaseKind
	}
	o := scan.Object{Unstructured: live}
	if asksToDestroy(o) {
		return true
	}
	// Crossplane and CloudNativePG can leave the real thing in place.
	orphans := o.Field("spec.deletionPolicy") == "Orphan"
	retains := kind == schema.GroupKind{Group: "postgresql.cnpg.io", Kind: "Database"} &&
		o.Field("spec.databaseReclaimPolicy") != "delete"
	return kindHoldsData(kind) && !orphans && !retains
}

package rules_test

import (
	"strings"
	"testing"
)

const (
	destroys = "fail plan.deletes|can destroy data|"
	approves = "pass plan.deletes|as a commit message approves|"
)

func claim(name string) string { return manifest("v1", "PersistentVolumeClaim", name, "") }

func removal(content string, findings ...string) row {
	return row{base: files{"apps/x.yaml": content}, change: files{"apps/x.yaml": ""}, want: findings}
}

func TestWhatCountsAsData(t *testing.T) {
	rows := map[string]row{
		"a claim":  removal(claim("default/old"), destroys+"Fluxstrap-Allow-Delete: PersistentVolumeClaim/default/old"),
		"a volume": removal(manifest("v1", "PersistentVolume", "v", ""), destroys+"Delete: PersistentVolume/v"),
		"a CRD":    removal(widgetCRD, destroys+"Delete: CustomResourceDefinition/widgets.acme.test"),
		"a StatefulSet that deletes its claims": removal(manifest("apps/v1", "StatefulSet", "default/db",
			"spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}"), destroys+"StatefulSet"),
		"a bucket that Crossplane leaves in place": removal(manifest("s3.aws.upbound.io/v1beta1", "Bucket", "b",
			"spec: {deletionPolicy: Orphan}"), "warn plan.deletes"),
		"a virtual machine with its disks": removal(manifest("kubevirt.io/v1", "VirtualMachine", "default/a",
			"spec: {dataVolumeTemplates: [{metadata: {name: root}}]}"), destroys),
		"a Terraform that destroys": removal(manifest("infra.contrib.fluxcd.io/v1alpha2", "Terraform", "default/a",
			"spec: {destroyResourcesOnDeletion: true}"), destroys),
		"a claim that moves to another Kustomization": {
			base:   files{"apps/x.yaml": claim("default/old")},
			change: files{"apps/x.yaml": "", "cluster/x.yaml": claim("default/old")},
			want:   want(destroys + "may be pruned"),
		},
		"a claim of a renamed Kustomization": {
			base:   files{"apps/x.yaml": claim("default/old")},
			change: files{apps: strings.Replace(kustomization("apps"), `"apps"`, "renamed", 1)},
			want:   want(destroys+"may delete 1 object", "warn plan.deletes"),
		},
		"a claim that leaves a suspended Kustomization": {
			base:   files{apps: kustomization("apps", "suspend: true"), "apps/x.yaml": claim("default/old")},
			change: files{"apps/x.yaml": ""}, want: want(destroys + "may be pruned"),
		},
	}
	for status, kinds := range map[string][]string{
		"fail": {
			"postgresql.cnpg.io Cluster", "acid.zalan.do postgresql", "k8s.mariadb.com MariaDB", "k8s.mariadb.com Database",
			"ceph.rook.io CephCluster", "ceph.rook.io CephBlockPool", "ceph.rook.io CephFilesystem", "longhorn.io Volume",
			"objectbucket.io ObjectBucketClaim", "s3.aws.upbound.io Bucket", "rds.aws.upbound.io Instance",
			"kafka.strimzi.io KafkaTopic", "minio.min.io Tenant", "rabbitmq.com RabbitmqCluster",
			"snapshot.storage.k8s.io VolumeSnapshot", "rds.services.k8s.aws DBInstance", "pxc.percona.com PerconaXtraDBCluster",
			"project.openshift.io Project", "cluster.x-k8s.io Cluster", "resources.azure.com ResourceGroup",
		},
		"warn": {
			"apps Deployment", "apps StatefulSet", "storage.k8s.io StorageClass", "gateway.networking.k8s.io HTTPRoute",
			"source.toolkit.fluxcd.io Bucket", "postgresql.cnpg.io Pooler", "postgresql.cnpg.io Database",
			"snapshot.storage.k8s.io VolumeSnapshotClass", "cert-manager.io ClusterIssuer", "k8s.mariadb.com Grant",
			"kafka.strimzi.io KafkaUser", "monitoring.coreos.com ServiceMonitor", "capsule.clastix.io CapsuleConfiguration",
			"kubevirt.io VirtualMachine", "infra.contrib.fluxcd.io Terraform",
		},
	} {
		for _, kind := range kinds {
			group, name, _ := strings.Cut(kind, " ")
			rows[kind] = removal(manifest(group+"/v1", name, "default/x", ""), status+" plan.deletes|"+name+"/default/x")
		}
	}
	table(t, rows)
}

func TestApprovals(t *testing.T) {
	shop := namespace("shop") + claim("shop/data") + configMap("shop/a", "")
	approved := func(content, message string, findings ...string) row {
		r := removal(content, findings...)
		r.message = message
		return r
	}
	const old = "PersistentVolumeClaim/default/old"
	table(t, map[string]row{
		"one line covers a Namespace": removal(shop,
			destroys+"commit:\nFluxstrap-Allow-Delete: Namespace/shop\nFix", "warn plan.deletes|ConfigMap/shop/a"),
		"a Namespace covers what follows": approved(shop, "Close\n\nFluxstrap-Allow-Delete: Namespace/shop\n",
			approves+"will delete 3 objects"),
		"a claim does not cover its Namespace": approved(shop, "Fluxstrap-Allow-Delete: PersistentVolumeClaim/shop/data",
			destroys+"Namespace/shop", approves+"shop/data", "warn plan.deletes"),
		"a Namespace that stays covers nothing": approved(claim("default/old"), "Fluxstrap-Allow-Delete: Namespace/default",
			destroys+old),
		"another claim": approved(claim("default/old")+claim("default/older"), "Fluxstrap-Allow-Delete: "+old,
			destroys+old+"er", approves+old),
		"squashed on Windows": approved(claim("default/old"),
			"* Drop it\r\n\r\n    fluxstrap-allow-delete:  "+old+" \r\n\r\n* More\r\n", approves+old),
		"folded by a terminal": approved(claim("default/old"), "Fluxstrap-Allow-Delete:\n   "+old, approves+old),
		"only mentioned":       approved(claim("default/old"), "Never add Fluxstrap-Allow-Delete: "+old, destroys+old),
	})
}

func TestHelmUninstalls(t *testing.T) {
	const file = "apps/release.yaml"
	changed := func(after string, findings ...string) row {
		return row{base: files{file: release("store", "store")}, change: files{file: after}, want: findings}
	}
	fromOCI := func(url string) string {
		return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "default/store",
			"spec: {interval: 1h, chartRef: {kind: OCIRepository, name: store}}") +
			manifest("source.toolkit.fluxcd.io/v1", "OCIRepository", "default/store", "spec: {interval: 1h, url: "+url+"}")
	}
	local := func(dir, name, template string) files {
		return files{
			file: release("store", "./"+dir), dir + "/Chart.yaml": chartFile(name), dir + "/templates/a.yaml": template,
		}
	}
	uninstalling := func(template string, findings ...string) row {
		return row{base: local("chart", "store", template), change: files{file: ""}, want: findings}
	}
	const (
		uninstalled = destroys + "Delete: HelmRelease/default/store|its release is uninstalled, because its "
		settings    = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
		volume      = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], " +
			"resources: {requests: {storage: 1Gi}}}}"
		hook = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b, annotations: {helm.sh/hook: pre-delete}}}"
	)
	table(t, map[string]row{
		"removed":           changed("", destroys+"HelmRelease/default/store is pruned", "warn plan.deletes|HelmRepository"),
		"release name":      changed(release("store", "store", "releaseName: shop"), uninstalled+"release name changes from store to shop"),
		"target namespace":  changed(release("store", "store", "targetNamespace: shop"), uninstalled+"target namespace"),
		"storage namespace": changed(release("store", "store", "storageNamespace: shop"), uninstalled+"storage namespace"),
		"the default name is lost to targetNamespace": changed(release("store", "store", "targetNamespace: default"),
			uninstalled+"release name changes from store to default-store"),
		"chart":            changed(release("store", "store-patched"), uninstalled+"chart changes from store to store-patched"),
		"a chart in place": changed(release("store", "fork", "upgrade: {chartNameChangeStrategy: InPlaceUpdate}")),
		"the defaults are written out": changed(release("store", "store",
			"releaseName: store", "targetNamespace: default", "storageNamespace: default")),
		"a version":             changed(release("store", "store, version: 2.0.0")),
		"the same chart by OCI": changed(fromOCI("oci://charts.test/acme/store"), "warn plan.deletes|HelmRepository"),
		"another chart by OCI": changed(fromOCI("oci://charts.test/fork"), destroys+"may be uninstalled",
			"warn plan.deletes|HelmRepository"),
		"changed while suspended": changed(release("store", "fork", "suspend: true"), destroys+"may be uninstalled"),
		"removed while suspended": {
			base: files{file: release("store", "store", "suspend: true")}, change: files{file: ""}, want: want("warn plan.deletes"),
		},
		"a local chart moves": {base: local("chart", "store", volume), change: local("moved", "store", volume)},
		"a local chart is renamed": {
			base: local("chart", "store", volume), change: local("chart", "shop", volume), want: want(uninstalled + "chart"),
		},
		"a chart without data": uninstalling(settings, "warn plan.deletes|ConfigMap/default/a is deleted together with HelmRelease"),
		"a chart with a claim": uninstalling(volume, destroys+"Claim/default/a|Delete: HelmRelease/default/store\nFix"),
		"a chart that keeps its claim": uninstalling(strings.Replace(volume, "name: a", "name: a, annotations: {helm.sh/resource-policy: keep}", 1),
			"warn plan.deletes|HelmRelease"),
		"a chart with a hook for the uninstall": uninstalling(settings+hook, destroys+"the hooks", "warn plan.deletes"),
		"a chart that asks the cluster":         uninstalling(`{{ $_ := lookup "v1" "Secret" "a" "a" }}`+settings, destroys, "warn plan.deletes"),
	})
}

func TestMovingToTheOperator(t *testing.T) {
	described := files{"cluster/flux.yaml": instance("cluster", "")}
	table(t, map[string]row{
		"in one commit": {
			base: files{}, change: files{components: "", syncFile: "", "cluster/flux.yaml": instance("cluster", "")},
			want: want("fail plan.deletes-flux|merge the FluxInstance first", "warn plan.deletes"),
		},
		"after the operator has taken over": {base: described, change: files{components: "", syncFile: ""}},
	})
}

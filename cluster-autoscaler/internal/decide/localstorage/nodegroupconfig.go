package localstorage

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// The labels and class names of DataDog's fork of Cluster Autoscaler.
const (
	dataDogProvisioner    = "nodegroups.datadoghq.com/local-storage-provisioner"
	dataDogPoolCapacity   = "nodegroups.datadoghq.com/initial-storage-capacity"
	dataDogStatic         = "nodegroups.datadoghq.com/local-storage"
	dataDogStaticCapacity = "nodegroups.datadoghq.com/local-storage-capacity"
	dataDogStaticClass    = "local-data"
)

var dataDogClasses = []string{"ephemeral-local-data", "dynamic-local-data", "topolvm-provisioner"}

// auto asks for a pool's size to be estimated from the VM size.
const auto = "auto"

// declaration is what a node group's tags and labels say.
type declaration struct {
	sizes map[Pool]int64
	// estimated is the one pool that may take its size from the VM size.
	estimated Pool
	// aliases maps a pool to the one that it is another name for.
	aliases map[Pool]Pool
	// static is set by DataDog's label for one static volume. staticBytes is its size, or 0 if unknown.
	static      bool
	staticBytes int64
}

func (d *declaration) has(pool Pool) bool {
	_, sized := d.sizes[pool]
	return sized || d.estimated == pool
}

func (a *Allocator) declarationOf(group NodeGroup) *declaration {
	d := &declaration{sizes: map[Pool]int64{}, aliases: map[Pool]Pool{}}
	read := func(pool Pool, key, value string) {
		switch _, sized := d.sizes[pool]; {
		case sized:
		case !strings.EqualFold(strings.TrimSpace(value), auto):
			if bytes, ok := a.parseSize(group, key, value); ok {
				d.sizes[pool] = bytes
			}
		case d.estimated == "" || d.estimated == pool:
			d.estimated = pool
		default:
			a.journal.Warn(why.LocalCapacityInvalid, "group %s: %s is %q, but only one pool can be sized from the VM size", group.ID, key, value)
		}
	}
	for _, source := range []map[string]string{group.Tags, group.Labels} {
		for _, key := range slices.Sorted(maps.Keys(source)) {
			if pool, ok := parsePool(key); ok {
				read(pool, key, source[key])
			}
		}
	}
	for _, driver := range []string{topoLVM, legacyTopoLVM} {
		// A driver's only declared pool is also its default pool.
		named := slices.DeleteFunc(sets.KeySet(d.sizes).Insert(d.estimated).UnsortedList(), func(p Pool) bool { return driverOf(p) != driver })
		if len(named) == 1 && !isDefault(named[0]) {
			d.aliases[poolOf(driver, "")] = named[0]
		}
	}
	if group.Labels[dataDogProvisioner] == "topolvm" {
		if pool := a.dataDogPool(d); !d.has(pool) || lo.HasKey(group.Labels, dataDogPoolCapacity) {
			read(pool, dataDogPoolCapacity, lo.ValueOr(group.Labels, dataDogPoolCapacity, auto))
		}
	}
	if d.static = group.Labels[dataDogStatic] == "true"; d.static {
		if value, ok := group.Labels[dataDogStaticCapacity]; ok {
			var valid bool
			d.staticBytes, valid = a.parseSize(group, dataDogStaticCapacity, value)
			d.static = !valid || d.staticBytes > 0
		}
	}
	return d
}

// dataDogPool returns the one pool that DataDog's labels describe, and gives it its other names.
func (a *Allocator) dataDogPool(d *declaration) Pool {
	provisioners := lo.MapToSlice(a.classes, func(_ string, class *localClass) string { return class.Provisioner })
	onlyLegacy := slices.Contains(provisioners, legacyTopoLVM) && !slices.Contains(provisioners, topoLVM)
	pool := poolOf(lo.Ternary(onlyLegacy, legacyTopoLVM, topoLVM), "")
	pool = lo.ValueOr(d.aliases, pool, pool)
	for _, name := range dataDogClasses {
		if class := a.classes[name]; class != nil && class.topoLVM() && class.pool != pool && !d.has(class.pool) {
			d.aliases[class.pool] = pool
		}
	}
	return pool
}

func (a *Allocator) parseSize(group NodeGroup, key, value string) (int64, bool) {
	quantity, err := resource.ParseQuantity(strings.TrimSpace(value))
	if err != nil || quantity.Sign() < 0 {
		a.journal.Warn(why.LocalCapacityInvalid, "group %s: %s is %q, which is ignored; write a size such as 100Gi", group.ID, key, value)
		return 0, false
	}
	return bytesOf(quantity), true
}

// estimate leaves 1% of the disks for LVM's own use, and TopoLVM's default spare.
func estimate(pool Pool, nvmeBytes int64) int64 {
	size := nvmeBytes * 99 / 100 / gibibyte * gibibyte
	if driverOf(pool) != azureNVMe {
		size -= 10 * gibibyte
	}
	return size
}

func selectsTemplates(selector *metav1.LabelSelector) bool {
	return selector.MatchLabels[wellknown.TemplateNodeLabel] == "true" ||
		slices.ContainsFunc(selector.MatchExpressions, func(requirement metav1.LabelSelectorRequirement) bool {
			return requirement.Key == wellknown.TemplateNodeLabel && (requirement.Operator == metav1.LabelSelectorOpIn || requirement.Operator == metav1.LabelSelectorOpExists)
		})
}

// fromCapacityObjects returns the sizes that capacity objects written for template nodes give the node group.
func (a *Allocator) fromCapacityObjects(group NodeGroup) map[Pool]int64 {
	sizes := map[Pool]int64{}
	for _, capacity := range slices.Backward(a.templateCapacities) {
		selector, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		if pool := a.classes[capacity.StorageClassName].pool; err == nil && pool != "" && selector.Matches(labels.Set(group.Labels)) {
			sizes[pool] = bytesOf(*capacity.Capacity)
		}
	}
	return sizes
}

package nodetemplate

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

const maxDeclaredDevices = 128

// parseDevices reads a tag that declares one pool of equal devices. gpus is their number unless it gives another.
func parseDevices(driver, text string, gpus int) (spec resourcev1.ResourceSliceSpec, err error) {
	if len(validation.IsDNS1123Subdomain(driver)) > 0 {
		return spec, errors.New("the name of a DRA driver, such as gpu.nvidia.com, must follow dra_")
	}
	if strings.EqualFold(text, "auto") {
		text = "type=gpu"
	}
	count, device := gpus, resourcev1.Device{
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}, Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{},
	}
	for pair := range strings.SplitSeq(text, ",") {
		key, value, isPair := strings.Cut(pair, "=")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case !isPair || key == "":
			return spec, fmt.Errorf("%q is not KEY=VALUE; write auto, or pairs such as count=4,type=gpu", pair)
		case strings.EqualFold(key, "count"):
			// What is no number gives 0, which is refused below.
			count, _ = strconv.Atoi(value)
		default:
			if err := describeDevice(&device, key, value); err != nil {
				return spec, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	if count < 1 || count > maxDeclaredDevices {
		return spec, fmt.Errorf("count must be a number from 1 to %d, and can be left out only for a VM size with GPUs", maxDeclaredDevices)
	}
	spec.Driver, spec.Pool = driver, resourcev1.ResourcePool{Name: "0", ResourceSliceCount: 1}
	for i := range count {
		device.Name = fmt.Sprint("device-", i)
		spec.Devices = append(spec.Devices, device)
	}
	return spec, nil
}

func describeDevice(device *resourcev1.Device, key, value string) (err error) {
	var attribute resourcev1.DeviceAttribute
	kind, name, _ := strings.Cut(key, ".")
	switch strings.ToLower(kind) {
	case "capacity":
		quantity, valid := parseQuantity(value)
		if device.Capacity[resourcev1.QualifiedName(name)] = (resourcev1.DeviceCapacity{Value: quantity}); !valid || name == "" {
			return errors.New("it must name a capacity and give a quantity, such as capacity.memory=80Gi")
		}
		return nil
	case "version":
		_, err = version.ParseSemantic(value)
		attribute.VersionValue = new(strings.TrimPrefix(value, "v"))
	case "int":
		attribute.IntValue = new(int64)
		*attribute.IntValue, err = strconv.ParseInt(value, 10, 64)
	case "bool":
		attribute.BoolValue = new(bool)
		*attribute.BoolValue, err = strconv.ParseBool(value)
	default:
		name, attribute.StringValue = key, &value
	}
	if err != nil || name == "" {
		return fmt.Errorf("it must name an attribute and give a value of that type, as in version.driverVersion=1.2.3, int.index=0 or bool.ecc=true, and %q is none", value)
	}
	device.Attributes[resourcev1.QualifiedName(name)] = attribute
	return nil
}

package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Client reads and writes both resources.
//
// +kubebuilder:object:generate=false
type Client struct {
	Groups    *gentype.ClientWithList[*NodeGroup, *NodeGroupList]
	Instances *gentype.ClientWithList[*NodeGroupInstance, *NodeGroupInstanceList]
}

// NewClient returns a client with a rate limit of its own.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := NewScheme()
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &GroupVersion, "/apis"
	// Custom resources have no protobuf form.
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	codec := runtime.NewParameterCodec(scheme)
	return &Client{
		Groups:    gentype.NewClientWithList(NodeGroups, client, codec, "", empty[NodeGroup], empty[NodeGroupList]),
		Instances: gentype.NewClientWithList(NodeGroupInstances, client, codec, "", empty[NodeGroupInstance], empty[NodeGroupInstanceList]),
	}, nil
}

func empty[T any]() *T { return new(T) }

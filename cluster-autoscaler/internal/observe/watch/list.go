package watch

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 500

// trimmedList is for an API server that does not stream its lists. client-go would ask for all objects in one answer, and hold
// them whole until the last has come.
func trimmedList(list cache.ListWithContextFunc, trimmer *cluster.Trimmer) cache.ListWithContextFunc {
	return func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		all := &metainternalversion.List{}
		// Only a list of the latest state is sure to come in pages. The watch cache ignores the limit of any other.
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := list(ctx, options)
			if err == nil {
				all.ResourceVersion, err = meta.NewAccessor().ResourceVersion(page)
			}
			return page, err
		})
		pages.PageSize, pages.PageBufferSize = pageSize, 0
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			if trimmed := trimmer.Trim(object); trimmed != nil {
				all.Items = append(all.Items, trimmed.(runtime.Object))
			}
			return nil
		})
		return all, err
	}
}

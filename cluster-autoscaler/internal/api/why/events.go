package why

// Events on pods, nodes and ConfigMaps.
const (
	TriggeredScaleUp                 = "TriggeredScaleUp"                 // On a pod or a CapacityBuffer: Azure accepted a scale-up for it.
	NotTriggerScaleUp                = "NotTriggerScaleUp"                // On a pod or a CapacityBuffer: no node group can help it. The message says why for each group.
	ScaleDown                        = "ScaleDown"                        // On a node, its pods and the status ConfigMap: the node is being drained and deleted.
	ScaleDownEmpty                   = "ScaleDownEmpty"                   // On the status ConfigMap: an empty node is being deleted.
	ScaleDownFailed                  = "ScaleDownFailed"                  // On a node, a pod or the status ConfigMap: an eviction or a deletion failed, or was aborted.
	ClusterAutoscalerCleanup         = "ClusterAutoscalerCleanup"         // On a node: a leftover `ToBeDeletedByClusterAutoscaler` taint was removed, or could not be.
	ScaledUpGroup                    = "ScaledUpGroup"                    // On the status ConfigMap: a scale-up was sent to Azure, or accepted by it.
	FailedToScaleUpGroup             = "FailedToScaleUpGroup"             // On the status ConfigMap: Azure refused a scale-up, or did not answer.
	ScaleUpFailed                    = "ScaleUpFailed"                    // On the status ConfigMap: Azure accepted a scale-up, which then failed.
	ScaleUpTimedOut                  = "ScaleUpTimedOut"                  // On the status ConfigMap: instances did not become ready nodes in time.
	ScaleUpDidNotHelp                = "ScaleUpDidNotHelp"                // On the status ConfigMap: a new node did not take the pods that it was added for.
	ReplacementStarted               = "ReplacementStarted"               // On the status ConfigMap and the old nodes: they are to be replaced by cheaper ones, or by none.
	ReplacementFinished              = "ReplacementFinished"              // On the status ConfigMap: the old nodes of a replacement are gone.
	ReplacementFailed                = "ReplacementFailed"                // On the status ConfigMap and the old nodes: a replacement is rolled back.
	MaxNodesTotalReached             = "MaxNodesTotalReached"             // On the status ConfigMap: `--max-nodes-total` keeps a pod pending.
	DeleteUnregistered               = "DeleteUnregistered"               // On the status ConfigMap: an instance without a node was deleted.
	DeleteUnregisteredFailed         = "DeleteUnregisteredFailed"         // On the status ConfigMap: such an instance could not be deleted, or is kept.
	LocalCapacityInvalid             = "LocalCapacityInvalid"             // On the status ConfigMap: a tag or label does not give a valid size of local storage.
	LocalCapacityCorrected           = "LocalCapacityCorrected"           // On the status ConfigMap: a new node has less local storage than its group declares.
	TimeLimitReached                 = "TimeLimitReached"                 // On the status ConfigMap: a time limit has cut a decision short.
	MemoryTooLarge                   = "MemoryTooLarge"                   // On the status ConfigMap: the checkpoint does not fit in it.
	PriorityConfigMapInvalid         = "PriorityConfigMapInvalid"         // On the priority expander's ConfigMap: it cannot be parsed, and is ignored.
	PriorityConfigMapNotMatchedGroup = "PriorityConfigMapNotMatchedGroup" // On the priority expander's ConfigMap: a node group matches no pattern.
	PriorityConfigMapNoGroupMatched  = "PriorityConfigMapNoGroupMatched"  // On the priority expander's ConfigMap: no node group that could scale up has a priority.
)

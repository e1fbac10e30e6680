# Classes are recognised by their provisioner, so any name works.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ephemeral-local-data
provisioner: topolvm.io
volumeBindingMode: WaitForFirstConsumer
parameters:
  csi.storage.k8s.io/fstype: xfs

# The volume for a Kubernetes run's data and run folder. Only the driver mounts it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cvdist
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi

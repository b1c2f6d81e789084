# A sweep as a RayJob: a head without a GPU, 0 to 8 GPU workers, and a volume that outlives them. For KubeRay 1.6+.
#
# Build and push cluster/Dockerfile, put its name in `image`, copy your data to /fer/data on the volume, and then:
#
#   kubectl apply -f cluster/kuberay.yaml
#
# A retry, or deleting the RayJob and applying it again, resumes the sweep.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fer-home
spec:
  accessModes: [ReadWriteOnce]  # only the head mounts it
  resources:
    requests:
      storage: 100Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fer-msptl
spec:
  entrypoint: >-
    fer sweep msptl --source /fer/data/jaffe --source /fer/data/ck --data /fer/data/target
    --trials 200 --gpus-per-trial 0.5 --wait-for-nodes
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # it runs the driver and the store, and no trials
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: &image fer-sweep:latest
              resources:
                limits: {cpu: "4", memory: 32Gi}
              volumeMounts:
                - {name: fer-home, mountPath: /fer}
          volumes:
            - name: fer-home
              persistentVolumeClaim: {claimName: fer-home}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: ray-worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}

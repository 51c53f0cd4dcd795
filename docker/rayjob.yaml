# One sweep on Kubernetes, on a Ray cluster that grows from no workers and is deleted afterwards.
# It needs KubeRay 1.6 or later, and the image of docker/Dockerfile in a registry of yours.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tuner-sweeps
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tuner-sweep
spec:
  # After a stop, submit it again with: tuner resume /srv/tuner/sweeps/svrg
  entrypoint: tuner sweep svrg.yaml --out /srv/tuner/sweeps/svrg
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      # The head runs the driver, and no trials.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, fsGroup: 10001}
          containers:
            - name: ray-head
              image: &image registry.example.com/tuner:latest
              env: &environment
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              # KubeRay's own probes may call wget, which the image lacks.
              readinessProbe: &probe
                httpGet: {path: /api/healthz, port: 52365}
                initialDelaySeconds: 10
                timeoutSeconds: 5
                failureThreshold: 60
              livenessProbe: *probe
              resources:
                requests: &head {cpu: "2", memory: 8Gi}
                limits: *head
              volumeMounts:
                - {name: sweeps, mountPath: /srv/tuner/sweeps}
          volumes:
            - name: sweeps
              persistentVolumeClaim: {claimName: tuner-sweeps}
    workerGroupSpecs:
      # For GPUs, build with DEVICE=cuda, add nvidia.com/gpu to the resources, and give the sweep
      # `resources: {gpu: 1}`.
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                env: *environment
                readinessProbe: *probe
                livenessProbe: *probe
                resources:
                  requests: &worker {cpu: "4", memory: 8Gi}
                  limits: *worker

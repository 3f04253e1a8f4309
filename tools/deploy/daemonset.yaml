# Push the release's OCI image to your registry, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: addrtop
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: addrtop
  namespace: addrtop
data:
  agent.conf: |
    listen = :9747
    user = 65534
    budget = 1%
    spool = /var/lib/addrtop/spool
    spool-size = 1G
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: addrtop
  namespace: addrtop
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: addrtop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: addrtop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9747"
        # The runtime's profile lets no container look into the host's processes. The field
        # appArmorProfile says the same, but needs Kubernetes 1.30.
        container.apparmor.security.beta.kubernetes.io/agent: unconfined
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example/addrtop:0.1.0
          command: [addrtop, agent, --config, /etc/addrtop/agent.conf]
          ports:
            - name: metrics
              containerPort: 9747
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0  # until the set-up is done
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # SELinux refuses BPF and perf events to ordinary containers.
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - PERFMON
                - BPF
                - IPC_LOCK
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - SYSLOG
                - SETUID
                - SETGID
                - SETPCAP
                - CHOWN
                - SYS_ADMIN  # to set up under kernel.perf_event_paranoid above 2, or an old seccomp profile
          volumeMounts:
            - {name: config, mountPath: /etc/addrtop, readOnly: true}
            - {name: state, mountPath: /var/lib/addrtop}
            - {name: scratch, mountPath: /var/tmp}  # for compressed DWARF
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap: {name: addrtop}
        - name: scratch
          emptyDir: {}
        - name: state
          hostPath: {path: /var/lib/addrtop, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}

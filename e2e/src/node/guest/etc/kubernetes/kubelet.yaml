apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

# Only the test's own network namespace can reach it.
authentication:
  anonymous:
    enabled: true
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow

# The machine has no systemd, iptables, DNS or disk.
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
resolvConf: ""
localStorageCapacityIsolation: false

# An image that was removed could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 1Mi

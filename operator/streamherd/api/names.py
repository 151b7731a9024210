"""The names under which Kubernetes knows the resource and its children."""

API_GROUP = "streamherd.dev"
VERSION = "v1alpha1"
API_VERSION = f"{API_GROUP}/{VERSION}"
KIND = "StreamConsumerGroup"
PLURAL = "streamconsumergroups"
SHORT_NAME = "scg"

# A StatefulSet with a longer name is accepted but can make no pods: its revision label overflows.
MAX_NAME_LENGTH = 52

NAME_PATTERN = r"[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "streamherd"
GROUP_LABEL = f"{API_GROUP}/group"

PAUSED_ANNOTATION = f"{API_GROUP}/paused"
SUSPEND_ANNOTATION = f"{API_GROUP}/suspend"
WORKER_CONTAINER_ANNOTATION = f"{API_GROUP}/worker-container"
CREDENTIALS_ANNOTATION = f"{API_GROUP}/credentials-version"
RESTART_ANNOTATION = "kubectl.kubernetes.io/restartedAt"

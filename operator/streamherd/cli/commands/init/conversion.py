"""A Deployment, and whatever scales it, as a StreamConsumerGroup. What cannot be carried over is noted."""

import re
from dataclasses import dataclass, field

from pydantic import Field

from streamherd.api import names
from streamherd.api.spec import SecretKey, Spec
from streamherd.cli.commands.init import settings as lookup
from streamherd.cli.commands.init.connection import NewSecret, redis_spec
from streamherd.cli.commands.init.manifests import Json, Manifest, Manifests, Shape
from streamherd.cli.commands.init.settings import Container, Settings, Trigger, Value
from streamherd.cli.commands.init.template import carried_over
from streamherd.cli.exits import CommandError
from streamherd.cli.target import Target

_FLAGS = {"stream": "--stream", "consumerGroup": "--group"}
_PLACE = ("url", "address", "host", "port", "databaseIndex", "enableTLS")
# Helm and Argo CD would take a copy of their marks for their own object.
_TOOL_LABELS = re.compile(r"helm\.sh/|argocd\.|kustomize\.toolkit|app\.kubernetes\.io/(managed-by|instance)$")


class _Pod(Shape):
    containers: list[Container] = Field(min_length=1)


class _Template(Shape):
    spec: _Pod


class _Deployment(Shape):
    replicas: int | None = None
    template: _Template


class _ScaleTarget(Shape):
    name: str
    kind: str = "Deployment"
    env_source_container_name: str | None = None


class _Scaler(Shape):
    """A ScaledObject, with KEDA's defaults. A HorizontalPodAutoscaler names its target alike."""

    scale_target_ref: _ScaleTarget
    min_replica_count: int = 0
    idle_replica_count: int | None = None
    max_replica_count: int = 100
    cooldown_period: int | None = None
    triggers: list[Trigger] = Field(default_factory=list)


def _credentials_in_variables(url: Value | None, variables: dict[str, Value]) -> Settings:
    """A URL such as redis://:$(PASSWORD)@host, taken apart."""
    found = isinstance(url, str) and re.fullmatch(r"(\w+://)([^:@/]*):\$\((\w+)\)@(.*)", url)
    if not found or found[3] not in variables:
        return {}
    scheme, user, password, rest = found.groups()
    username = (
        {"username": variables.get(user[2:-1], user) if user.startswith("$(") else user} if user else {}
    )
    return {"url": scheme + rest, "password": variables[password], **username}


@dataclass
class Conversion:
    deployment: Manifest
    manifests: Manifests
    given: Target
    name: str
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._namespace = self.deployment.metadata.namespace or self.given.namespace
        self._secret = NewSecret(f"{self.name}-redis")

    def resource(self, container_name: str | None) -> Json:
        source = _Deployment.model_validate(self.deployment.spec)
        scaled_object, scaler = self._scaler("ScaledObject")
        container = self._worker(
            source, container_name or (scaler.scale_target_ref.env_source_container_name if scaler else None)
        )
        variables = self._variables(container)
        triggers = [trigger for trigger in scaler.triggers if trigger.reads_a_stream] if scaler else []
        from_keda = [
            lookup.of_trigger(each, variables, self.manifests, self._namespace, self.notes)
            for each in triggers
        ]
        settings, streams = self._settings(variables, from_keda)
        topology = (
            triggers[0].type.removeprefix("redis-").removesuffix("streams").rstrip("-") if triggers else ""
        )

        spec: Json = {
            "redis": redis_spec(settings, topology, self._secret),
            "streams": [{"name": stream} for stream in streams],
            "group": self._required(settings, "consumerGroup"),
        }
        if scaled_object and scaler and triggers:
            spec |= self._autoscaling(scaled_object, scaler, from_keda)
        else:
            spec["replicas"] = 1 if source.replicas is None else source.replicas
            self._note_outside_scaler(scaled_object or self._scaler("HorizontalPodAutoscaler")[0])
        position = source.template.spec.containers.index(container)
        if position:
            spec["workerContainer"] = container.name
        written = self.deployment.spec["template"]
        spec["template"] = carried_over(written, position, variables, spec, self._secret, self.notes)
        Spec.model_validate(spec)
        self._note_the_rest()
        labels = {
            key: value
            for key, value in (self.deployment.metadata.labels or {}).items()
            if not _TOOL_LABELS.match(key)
        }
        metadata = {"name": self.name, "namespace": self._namespace, "labels": labels}
        return {
            "apiVersion": names.API_VERSION,
            "kind": names.KIND,
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": spec,
        }

    def _scaler(self, kind: str) -> tuple[Manifest, _Scaler] | tuple[None, None]:
        for manifest in self.manifests.of_kind(kind, self._namespace):
            target = _ScaleTarget.model_validate(manifest.spec.get("scaleTargetRef"))
            if (target.kind, target.name) == ("Deployment", self.deployment.metadata.name):
                return manifest, _Scaler.model_validate(manifest.spec)
        return None, None

    def _variables(self, container: Container) -> dict[str, Value]:
        def config_map(name: str) -> Json:
            found = self.manifests.named("ConfigMap", name, self._namespace)
            if not found:
                self.notes.append(
                    f"The ConfigMap {name} was not found. If it holds Redis settings, check spec.redis."
                )
            return (found and found.data) or {}

        return lookup.variables_of(container, config_map)

    def _worker(self, source: _Deployment, name: str | None) -> Container:
        containers = source.template.spec.containers
        if name:
            chosen = [each for each in containers if each.name == name]
        elif len(containers) > 1:
            guesses = [(each, lookup.guessed(self._variables(each))) for each in containers]
            chosen = [each for each, guess in guesses if "stream" in guess] or [
                each for each, guess in guesses if guess
            ]
        else:
            chosen = containers
        if len(chosen) != 1:
            listed = ", ".join(each.name for each in containers)
            raise CommandError(f"Say with --container which one reads the streams: {listed}.")
        for bundle in chosen[0].env_from or ():
            if bundle.secret_ref:
                self.notes.append(
                    f"The Secret {bundle.secret_ref.name} was not read. If it holds Redis's password, "
                    "add spec.redis.passwordFrom."
                )
        return chosen[0]

    def _settings(self, variables: dict[str, Value], from_keda: list[Settings]) -> tuple[Settings, list[str]]:
        """Flags win over KEDA's triggers, and those over what the variables' names suggest."""
        known: Settings = {key: value for trigger in reversed(from_keda) for key, value in trigger.items()}
        for key in ("consumerGroup", "address", "host", "databaseIndex"):
            if len({trigger[key] for trigger in from_keda if key in trigger}) > 1 and not (
                self.given.group if key == "consumerGroup" else self.given.url
            ):
                raise CommandError(
                    f"KEDA's triggers differ in {key}, of which a resource has one. "
                    f"Give {_FLAGS.get(key, '--url')}."
                )
        flags = {
            "url": self.given.url,
            "consumerGroup": self.given.group,
            "stream": next(iter(self.given.streams), None),
        }
        known |= {key: value.strip() for key, value in flags.items() if value}
        placed = any(isinstance(known.get(key), str) for key in ("url", "address", "host"))
        guesses = lookup.guessed(variables)
        for key, candidates in guesses.items():
            if key in known or key == "consumer" or (placed and key in _PLACE):
                continue
            if len(candidates) > 1:
                raise CommandError(
                    f"{' and '.join(candidates)} could each be the {key}. Give {_FLAGS.get(key, '--url')}."
                )
            known[key] = variables[candidates[0]]
            self.notes.append(f"Took {key} from the variable {candidates[0]}.")
        # The worker's own URL may hold the only credentials there are.
        own_url = variables[guesses["url"][0]] if len(guesses.get("url", ())) == 1 else ""
        if (
            not self.given.url
            and "password" not in known
            and (isinstance(own_url, SecretKey) or "@" in own_url)
        ):
            known["url"] = own_url
        known |= _credentials_in_variables(known.get("url"), variables)

        streams = [stream.strip() for stream in self.given.streams]
        streams = streams or [
            self._required(trigger, "stream") for trigger in from_keda if "stream" in trigger
        ]
        streams = streams or [stream.strip() for stream in self._required(known, "stream").split(",")]
        return known, list(dict.fromkeys(filter(None, streams)))

    def _required(self, settings: Settings, key: str) -> str:
        value = settings.get(key)
        if not isinstance(value, str) or "$(" in value:
            raise CommandError(f"No variable or KEDA trigger shows the {key}. Give {_FLAGS[key]}.")
        return value

    def _autoscaling(self, manifest: Manifest, scaler: _Scaler, triggers: list[Settings]) -> Json:
        least = scaler.min_replica_count if scaler.idle_replica_count is None else scaler.idle_replica_count
        autoscaling: Json = {"minReplicas": least, "maxReplicas": scaler.max_replica_count}
        per_replica = [
            str(each.get(key, "")) for key in ("lagCount", "pendingEntriesCount") for each in triggers
        ]
        if count := next((int(text) for text in per_replica if text.isdecimal() and int(text)), None):
            autoscaling["backlogPerReplica"] = count
        if scaler.cooldown_period is not None:
            autoscaling["scaleDownDelay"] = f"{scaler.cooldown_period}s"
        dropped = [f"the {trigger.type} trigger" for trigger in scaler.triggers if not trigger.reads_a_stream]
        dropped += [key for key in ("advanced", "fallback") if manifest.spec.get(key)]
        dropped += [
            key
            for key in ("unsafeSsl", "keyPassword")
            if any(each.get(key, "false") != "false" for each in triggers)
        ]
        dropped += [
            key for key in manifest.metadata.annotations or () if key.startswith("autoscaling.keda.sh/paused")
        ]
        if dropped:
            self.notes.append(
                f"Not carried over from the ScaledObject {manifest.metadata.name}: {', '.join(dropped)}."
            )
        return {"autoscaling": autoscaling}

    def _note_outside_scaler(self, scaler: Manifest | None) -> None:
        if scaler:
            self.notes.append(
                f"The {scaler.kind} {scaler.metadata.name} still scales the Deployment. "
                f"Point its scaleTargetRef at this {names.KIND}, or add spec.autoscaling."
            )

    def _note_the_rest(self) -> None:
        if self._secret.keys:
            literals = " ".join(f"--from-literal={key}=..." for key in self._secret.keys.values())
            where = f" -n {self._namespace}" if self._namespace else ""
            self.notes.append(
                "Credentials stood in plain text, and are left out. Put them in a Secret first: "
                f"kubectl create secret generic {self._secret.name}{where} {literals}"
            )
        self.notes.append(
            "Check that the worker takes its consumer name from CONSUMER_NAME or its host name."
        )

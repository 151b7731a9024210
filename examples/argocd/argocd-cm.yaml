# Teaches Argo CD a group's health. Merge it into Argo CD's own ConfigMap:
#   kubectl patch configmap argocd-cm -n argocd --patch-file examples/argocd/argocd-cm.yaml
data:
  resource.customizations.health.streamherd.dev_StreamConsumerGroup: |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator to see this spec" }
    end

    local conditions = {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(name)
      return conditions[name] ~= nil and conditions[name].status == "True"
    end
    -- An annotation overrides the spec.
    local function switched_on(name)
      local override = (obj.metadata.annotations or {})["streamherd.dev/" .. name]
      return override == "true" or (override ~= "false" and obj.spec[name] == true)
    end

    if holds("Stalled") then
      return { status = "Degraded", message = conditions.Stalled.message }
    end
    local message = conditions.Ready and conditions.Ready.message
    if switched_on("paused") or switched_on("suspend") then
      return { status = "Suspended", message = message }
    end
    -- Ready stays true through these.
    for _, name in ipairs({ "WorkFailing", "NotProgressing" }) do
      if holds(name) then
        return { status = "Degraded", message = conditions[name].message }
      end
    end
    if holds("Ready") then
      return { status = "Healthy", message = message }
    end
    return { status = "Progressing", message = message }

# Generated from the models by `python -m dev.crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamconsumergroups.streamherd.dev
spec:
  group: streamherd.dev
  scope: Namespaced
  names:
    kind: StreamConsumerGroup
    listKind: StreamConsumerGroupList
    plural: streamconsumergroups
    singular: streamconsumergroup
    shortNames:
    - scg
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Workers
      type: integer
      jsonPath: .status.readyReplicas
      priority: 0
    - name: Wanted
      type: integer
      jsonPath: .status.desiredReplicas
      priority: 0
    - name: Backlog
      type: integer
      jsonPath: .status.backlog
      priority: 0
    - name: Pending
      type: integer
      jsonPath: .status.pending
      priority: 0
    - name: Dead
      type: integer
      jsonPath: .status.deadLetters
      priority: 0
    - name: Warnings
      type: string
      jsonPath: .status.warnings
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Stream
      type: string
      jsonPath: .spec.streams[0].name
      priority: 1
    - name: Group
      type: string
      jsonPath: .spec.group
      priority: 1
    - name: Why
      type: string
      jsonPath: .status.scalingReason
      priority: 1
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    schema:
      openAPIV3Schema:
        type: object
        description: Runs the workers of a Redis Streams consumer group, and strands none of its entries.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is wanted.
            properties:
              redis:
                properties:
                  url:
                    maxLength: 512
                    type: string
                    description: redis://HOST:PORT/DATABASE, or rediss:// for TLS. A short host name is looked up in the resource's
                      namespace.
                    x-kubernetes-validations:
                    - message: must begin with redis:// or rediss:// and a host
                      rule: self.matches('^rediss?://[^/]')
                    - message: 'must hold no user name or password: use passwordFrom, or urlFrom'
                      rule: '!self.contains(''@'')'
                    - message: must hold no options or password after a question mark
                      rule: '!self.contains(''?'')'
                  urlFrom:
                    description: A Secret that holds the URL, which may then carry a user name and password.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  usernameFrom:
                    description: The ACL user name.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  passwordFrom:
                    description: The password.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within the Secret.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  tls:
                    properties:
                      caFrom:
                        description: A private certificate authority, in PEM. Without it the system's are trusted.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      certFrom:
                        description: A client certificate, in PEM.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      keyFrom:
                        description: The client certificate's key, in PEM.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      serverName:
                        maxLength: 253
                        type: string
                        description: The name that the server's certificate must bear, if not the URL's host.
                    type: object
                    x-kubernetes-validations:
                    - message: certFrom and keyFrom go together
                      rule: has(self.certFrom) == has(self.keyFrom)
                    description: Certificates for a rediss:// URL.
                  sentinel:
                    properties:
                      masterName:
                        description: The name under which the sentinels know the primary.
                        maxLength: 256
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: must not begin or end with white space, nor hold control characters
                          rule: self == self.trim() && !self.matches('[[:cntrl:]]')
                      addresses:
                        items:
                          maxLength: 300
                          minLength: 1
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                        description: The sentinels, each as host:port. Without it the URL's host and port name one.
                      usernameFrom:
                        description: The user name for the sentinels themselves.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      passwordFrom:
                        description: The password for the sentinels themselves.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - name
                        - key
                        type: object
                    required:
                    - masterName
                    type: object
                    description: Find the primary through Redis Sentinel.
                  cluster:
                    default: false
                    description: The URL names a node of a Redis Cluster. All streams must then share a hash slot.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: set exactly one of url and urlFrom
                  rule: has(self.url) != has(self.urlFrom)
                - message: tls needs a rediss:// url
                  rule: '!has(self.tls) || !has(self.url) || self.url.startsWith(''rediss'')'
                - message: cluster and sentinel exclude each other
                  rule: '!(self.cluster && has(self.sentinel))'
                description: Where Redis is, and how to sign in.
              streams:
                description: The streams to consume.
                items:
                  properties:
                    name:
                      description: The stream's key.
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must not begin or end with white space, nor hold control characters
                        rule: self == self.trim() && !self.matches('[[:cntrl:]]')
                    weight:
                      default: 1
                      description: This stream's share of a library worker's attention while several have a backlog.
                      maximum: 1000
                      minimum: 1
                      type: integer
                    retention:
                      properties:
                        trimAboveLength:
                          minimum: 0
                          type: integer
                          description: Trim the oldest entries while the stream is longer than this.
                        trimAfter:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                            rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                          description: Trim entries that are older than this.
                      type: object
                      x-kubernetes-validations:
                      - message: set trimAboveLength, trimAfter or both
                        rule: has(self.trimAboveLength) || has(self.trimAfter)
                      description: Trim entries that every group is done with. Without it nothing is trimmed.
                  required:
                  - name
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              group:
                description: The consumer group's name. It cannot be changed.
                maxLength: 256
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must not begin or end with white space, nor hold control characters
                  rule: self == self.trim() && !self.matches('[[:cntrl:]]')
                - message: 'is immutable: make a new resource'
                  rule: self == oldSelf
              template:
                properties:
                  metadata:
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                        description: Labels for the pods.
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                        description: Annotations for the pods.
                      creationTimestamp:
                        type: string
                        description: Ignored. Templates copied from kubectl's output have it.
                    type: object
                    description: The pods' labels and annotations.
                  spec:
                    x-kubernetes-preserve-unknown-fields: true
                    description: An ordinary pod spec. What the API server rejects in it shows in the Stalled condition.
                    type: object
                required:
                - spec
                type: object
                description: The workers' pod template.
              workerContainer:
                maxLength: 63
                type: string
                description: The container that reads the streams. The default is the template's first.
              startFrom:
                maxLength: 41
                type: string
                description: 'Where a missing group starts: Beginning, End, or after an entry id. It is needed only where
                  the stream already has entries.'
                x-kubernetes-validations:
                - message: must be Beginning, End or an entry id such as 1700000000000-0
                  rule: self.matches('^(Beginning|End|[$]|[0-9]{1,19}(-[0-9]{1,19})?)$')
              replicas:
                default: 1
                description: How many workers to run, unless autoscaling is set. kubectl scale, an HPA or KEDA may set it.
                maximum: 10000
                minimum: 0
                type: integer
              autoscaling:
                properties:
                  minReplicas:
                    default: 1
                    description: The fewest workers. With 0, an idle group has none and one entry wakes it.
                    maximum: 10000
                    minimum: 0
                    type: integer
                  maxReplicas:
                    default: 20
                    description: The most workers.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  targetDrainTime:
                    default: 10s
                    description: How soon a backlog should be gone.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d, and above zero
                      rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$') && self.matches('[1-9N]')
                  backlogPerReplica:
                    default: 100
                    description: How many waiting entries call for one worker, until a worker's throughput has been measured.
                    minimum: 1
                    type: integer
                  scaleDownDelay:
                    default: 60s
                    description: How long fewer workers must have been enough before any is removed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                      rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                type: object
                x-kubernetes-validations:
                - message: minReplicas must not be above maxReplicas
                  rule: self.minReplicas <= self.maxReplicas
                description: Size the group by its work. It overrides replicas.
              recovery:
                properties:
                  redelivery:
                    default: Auto
                    description: How a released entry reaches a worker. Claim waits for a worker to claim it. Requeue adds
                      it to the stream again, for workers that read only new entries. Auto requeues once nobody has claimed
                      for requeueAfter.
                    enum:
                    - Auto
                    - Claim
                    - Requeue
                    type: string
                  requeueAfter:
                    default: 45s
                    description: With Auto, how long released entries may go unclaimed while a worker is ready.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                      rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                  requeueSharedStream:
                    default: false
                    description: Requeue even where other groups read the stream, and so see the entry twice.
                    type: boolean
                  ackTimeout:
                    default: 30m
                    description: How long a living worker may hold an entry without a lease, or Never.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be Never, or a duration such as 500ms, 90s, 1m30s, 24h or 7d, and above zero
                      rule: self.matches('^(Never|(([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$') && self.matches('[1-9N]')
                  unknownConsumerTimeout:
                    default: 5m
                    description: How long a consumer that is no pod must be silent before it is cleared away, or Never.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be Never, or a duration such as 500ms, 90s, 1m30s, 24h or 7d, and above zero
                      rule: self.matches('^(Never|(([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$') && self.matches('[1-9N]')
                  maxEntryAge:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d, and above zero
                      rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$') && self.matches('[1-9N]')
                    description: Dead-letter entries older than this instead of redelivering them.
                  stampCopies:
                    default: false
                    description: Add the streamherd-* fields to copies. Where other groups read the stream, they are always
                      added.
                    type: boolean
                  replaceWorkers:
                    default: true
                    description: Replace pods that are frozen, that fail while their peers succeed, or that Kubernetes makes
                      wait after an entry crashed them or after they exited with 0.
                    type: boolean
                type: object
                description: When entries are taken back, and how they reach another worker.
                default: {}
              retry:
                properties:
                  managedBy:
                    default: Streamherd
                    description: With Worker, the workers have their own limit and dead letters, and entries are only released.
                    enum:
                    - Streamherd
                    - Worker
                    type: string
                  maxAttempts:
                    default: 5
                    description: How many failed deliveries make an entry a dead letter.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  backoff:
                    properties:
                      initial:
                        default: 5s
                        description: The first wait.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                          rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                      factor:
                        default: 4
                        description: What each wait is multiplied by.
                        maximum: 100
                        minimum: 1
                        type: number
                      max:
                        default: 5m
                        description: The longest wait.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                          rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                    type: object
                    description: The waits between attempts, each varied by 20%.
                    default: {}
                  maxOutage:
                    default: 24h
                    description: For how long failures that are not an entry's fault cost it no attempt. With 0s every failure
                      does.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                      rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                type: object
                description: How often, and how soon, a failed entry is tried again.
                default: {}
              deadLetter:
                properties:
                  stream:
                    maxLength: 256
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must not begin or end with white space, nor hold control characters
                      rule: self == self.trim() && !self.matches('[[:cntrl:]]')
                    description: The dead-letter stream's key. The default is derived from the first stream and the group,
                      stays when the streams change, and is shown in status.deadLetterStream.
                  retention:
                    properties:
                      trimAboveLength:
                        minimum: 0
                        type: integer
                        description: Trim the oldest entries while the stream is longer than this.
                      trimAfter:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 90s, 1m30s, 24h or 7d
                          rule: self.matches('^((([0-9]{1,9}(?:[.][0-9]+)?) ?(ms|s|m|h|d) ?)+)$')
                        description: Trim entries that are older than this.
                    type: object
                    x-kubernetes-validations:
                    - message: set trimAboveLength, trimAfter or both
                      rule: has(self.trimAboveLength) || has(self.trimAfter)
                    description: Trim dead letters. Without it they are kept.
                type: object
                description: Where entries go that cannot be processed.
              disruptionBudget:
                properties:
                  maxUnavailable:
                    default: 1
                    description: How many workers a node drain may take away at once.
                    maximum: 10000
                    minimum: 0
                    type: integer
                type: object
                description: Keep a PodDisruptionBudget for the workers.
              paused:
                default: false
                description: Run no workers. The annotation streamherd.dev/paused overrides it.
                type: boolean
              suspend:
                default: false
                description: Change nothing, and say in status what would be done. The annotation streamherd.dev/suspend overrides
                  it.
                type: boolean
              deletionPolicy:
                default: Retain
                description: With DeleteGroup, deleting the resource destroys the consumer group, with its pending entries
                  list, once the workers are gone. Streams and dead letters always stay.
                enum:
                - Retain
                - DeleteGroup
                type: string
            required:
            - redis
            - streams
            - group
            - template
            type: object
            x-kubernetes-validations:
            - message: deadLetter.stream must not be one of streams
              rule: '!has(self.deadLetter) || !has(self.deadLetter.stream) || self.streams.all(s, s.name != self.deadLetter.stream)'
            - message: with several streams no name may hold a comma, which separates them in STREAM_NAMES
              rule: size(self.streams) == 1 || self.streams.all(s, !s.name.contains(','))
            - message: 'recovery.maxEntryAge writes dead letters, which retry.managedBy: Worker rules out'
              rule: self.retry.managedBy != 'Worker' || !has(self.recovery.maxEntryAge)
          status:
            description: What the operator last saw.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this status speaks of.
              replicas:
                default: 0
                description: The worker pods that exist.
                type: integer
              readyReplicas:
                default: 0
                description: The worker pods that are ready.
                type: integer
              desiredReplicas:
                default: 0
                description: The worker pods that are wanted.
                type: integer
              ignoredReplicas:
                type: integer
                description: The value of spec.replicas, while autoscaling overrides it.
              selector:
                type: string
                description: The label selector of the worker pods.
              scalingReason:
                type: string
                description: Why the group has this size.
              scalingReasonCode:
                type: string
                description: The same as a PascalCase constant, for programs.
              backlog:
                type: integer
                description: 'Entries waiting for a worker: never delivered, or released and due.'
              pending:
                type: integer
                description: Entries that workers hold and have not acknowledged.
              retrying:
                type: integer
                description: Entries waiting out a backoff, or waiting for their turn after a crash.
              delayed:
                type: integer
                description: Entries published with a delay, and not yet in their stream.
              streamLength:
                type: integer
                description: The entries in all the streams.
              deadLetters:
                type: integer
                description: The entries in the dead-letter stream.
              deadLetterStream:
                type: string
                description: The dead-letter stream's key. Once chosen, a default stays when spec.streams changes.
              oldestWaitingSeconds:
                type: integer
                description: The age of the oldest entry of the backlog.
              rates:
                properties:
                  arrivals:
                    default: 0
                    description: Entries added each second.
                    type: number
                  completions:
                    default: 0
                    description: Entries finished with success each second.
                    type: number
                  failures:
                    default: 0
                    description: 'Deliveries that failed each second: errors, rejections, timeouts and crashes.'
                    type: number
                  perWorker:
                    type: number
                    description: Entries that one busy worker finishes each second, once measured.
                type: object
                description: Recent throughput.
              commonestError:
                type: string
                description: The error that most of the recent failures gave.
              streams:
                items:
                  properties:
                    name:
                      description: The stream's key.
                      type: string
                    length:
                      type: integer
                      description: The entries in the stream.
                    backlog:
                      type: integer
                      description: The entries waiting for a worker.
                    pending:
                      type: integer
                      description: The entries that workers hold.
                    trimBlockedBy:
                      type: string
                      description: The group that still needs entries which retention would trim.
                  required:
                  - name
                  type: object
                type: array
                description: Each stream whose group the operator looks after.
              leftBehind:
                items:
                  properties:
                    stream:
                      description: The stream's key.
                      type: string
                    entries:
                      description: Its entries that are waiting, pending or delayed.
                      type: integer
                    server:
                      description: The digest of its Redis, as in status.server.
                      type: string
                    address:
                      type: string
                      description: That Redis, without credentials, if the spec now names another.
                    shownUntil:
                      type: string
                      description: When this is dropped, if the entries can no longer be counted.
                      format: date-time
                  required:
                  - stream
                  - entries
                  - server
                  type: object
                type: array
                description: Unfinished entries on a stream, or a Redis, that the spec no longer names.
              consumers:
                items:
                  properties:
                    name:
                      description: The consumer's name.
                      type: string
                    pending:
                      description: The entries that it holds.
                      type: integer
                    state:
                      description: What its pod is doing; Gone if it has none, NotOurs if it is another workload's, or else
                        Unknown.
                      type: string
                  required:
                  - name
                  - pending
                  - state
                  type: object
                type: array
                description: The ten consumers that hold the most.
              totals:
                properties:
                  released:
                    default: 0
                    description: Entries taken back from dead, hung or unknown consumers.
                    type: integer
                  retried:
                    default: 0
                    description: Failures that workers reported and that led to another attempt.
                    type: integer
                  failed:
                    default: 0
                    description: Deliveries that failed, whether or not they cost an attempt. A crash counts once.
                    type: integer
                  postponed:
                    default: 0
                    description: Deliveries that a handler put off with RetryAfter or Throttled.
                    type: integer
                  requeued:
                    default: 0
                    description: Entries added to their stream again.
                    type: integer
                  deadLettered:
                    default: 0
                    description: Entries moved to the dead-letter stream.
                    type: integer
                  destroyed:
                    default: 0
                    description: Entries that were trimmed or deleted by others before they were done.
                    type: integer
                  ghostsDeleted:
                    default: 0
                    description: Consumers deleted because no process had their name.
                    type: integer
                type: object
                description: Running totals, kept in Redis.
              lastRecovery:
                properties:
                  time:
                    description: When it happened.
                    format: date-time
                    type: string
                  message:
                    description: What was released, from whom and why.
                    type: string
                required:
                - time
                - message
                type: object
                description: The latest release of entries.
              wouldDo:
                items:
                  type: string
                type: array
                description: While suspended, what the operator would do.
              server:
                type: string
                description: A digest of the Redis address, by which a server that lost its data is told from another server.
              operator:
                type: string
                description: The namespace and name of the operator's Service, where the kubectl plugin asks.
              warnings:
                type: string
                description: The types of the warnings among the conditions, joined by commas, for kubectl get.
              conditions:
                default: []
                description: Ready is always present. Reconciling, Stalled and the warnings appear while they are true.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as a PascalCase constant.
                      type: string
                    message:
                      description: The cause and the remedy, in words.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    lastTransitionTime:
                      description: When its status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 52
          message: metadata.name must have at most 52 characters, to name a StatefulSet
        - rule: '!self.metadata.name.contains(''.'')'
          message: metadata.name must hold no dot, to name a StatefulSet

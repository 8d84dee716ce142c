{{- with $api := include "postern.mutatingAPI" $ }}
{{- $added := $.Files.Get "injected.yaml" | fromYaml }}
{{- $gateway := merge (dict "image" $.Values.image "imagePullPolicy" $.Values.imagePullPolicy) $added.gateway }}
{{- $plain := $.Values.gateway.resources }}
{{- $limited := merge (deepCopy $plain) (dict "limits" (dict "cpu" $.Values.gateway.cpuLimit)) }}
{{- $guaranteed := dict "limits" $limited.limits "requests" $limited.limits }}
# In a labelled namespace, this confines each new pod that is not confined yet.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: postern-inject
  labels:
    {{- include "postern.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    {{- include "postern.newLabelledPods" $ | nindent 4 }}
  matchConditions:
    - name: unconfined
      expression: {{ print "!" (include "postern.confined" $) | quote }}
  variables:
    - name: owners
      expression: object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))
    - name: kind
      expression: variables.owners[?0].?kind.orValue('Pod').lowerAscii()
    - name: name
      expression: variables.owners[?0].?name.or(object.metadata.?name).orValue(object.metadata.?generateName.orValue('').find('.*[^-]'))
    # A Deployment ends the names of its ReplicaSets with a hash, and a CronJob those of its Jobs with the minutes since 1970.
    # Those have passed 29 million, so a date such as 20270131 is not mistaken for them.
    - name: workload
      expression: >-
        variables.kind == 'replicaset' && variables.name.endsWith('-' + object.metadata.?labels['pod-template-hash'].orValue(''))
          ? 'deployment/' + variables.name.substring(0, variables.name.lastIndexOf('-')) :
        variables.kind == 'job' && variables.name.matches('-(29|[3-9][0-9])[0-9]{6}$')
          ? 'cronjob/' + variables.name.substring(0, variables.name.lastIndexOf('-')) :
        variables.kind + '/' + variables.name
    # The API server has mounted the service account's token by now. It stays only if the pod asks for it.
    - name: wantsToken
      expression: object.spec.?automountServiceAccountToken.orValue(false)
    - name: unwanted
      expression: >-
        object.spec.?volumes.orValue([]).map(v,
          !variables.wantsToken && has(v.projected) && v.name.matches('^kube-api-access-[a-z0-9]{5}$'), v.name)
    - name: tasks
      expression: object.spec.?initContainers.orValue([]) + object.spec.containers
    # The gateway's resources follow the pod's, so that it keeps its class and passes a quota. `postern kube inject` chooses in the same way.
    - name: hasBudget
      expression: object.spec.?resources.?requests.orValue({}).size() + object.spec.?resources.?limits.orValue({}).size() > 0
    - name: isLimited
      expression: variables.tasks.all(c, c.?resources.?limits.?cpu.hasValue())
    - name: isGuaranteed
      expression: >-
        variables.tasks.all(c, ['cpu', 'memory'].all(r, c.?resources.?limits[?r].hasValue() && c.?resources.?requests[?r].hasValue() &&
          quantity(c.resources.limits[r]).compareTo(quantity(c.resources.requests[r])) == 0))
    # A container's own variables would override the policy's. Only the gateway knows those, so it is told the names.
    - name: ownVariables
      expression: variables.tasks.map(c, has(c.env), c.name + ' ' + c.env.map(e, e.name).join(' ') + '\n').join()
  mutations:
    {{- range $list := list "initContainers" "containers" }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?{{ $list }}.orValue([]).transformList(i, c, JSONPatch{
            op: 'add', path: '/spec/{{ $list }}/' + string(i) + '/envFrom',
            value: c.?envFrom.orValue([]) + {{ include "postern.literal" $added.task.envFrom }}
          }) +
          object.spec.?{{ $list }}.orValue([]).transformList(i, c, JSONPatch{
            op: 'add', path: '/spec/{{ $list }}/' + string(i) + '/volumeMounts',
            value: c.?volumeMounts.orValue([]).filter(m, !(m.name in variables.unwanted)) + {{ include "postern.literal" $added.task.volumeMounts }}
          })
    {{- end }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: 'add', path: '/spec/automountServiceAccountToken', value: variables.wantsToken},
            JSONPatch{op: 'add', path: '/spec/initContainers',
              value: [{{ include "postern.literal" $gateway }}] + object.spec.?initContainers.orValue([])},
            JSONPatch{op: 'add', path: '/spec/initContainers/0/resources', value:
              variables.hasBudget ? dyn({}) :
              variables.isGuaranteed ? dyn({{ include "postern.literal" $guaranteed }}) :
              variables.isLimited ? dyn({{ include "postern.literal" $limited }}) : dyn({{ include "postern.literal" $plain }})},
            JSONPatch{op: 'add', path: '/spec/initContainers/0/env',
              value: variables.ownVariables == '' ? [] : [{'name': 'POSTERN_OWN_ENV', 'value': variables.ownVariables}]},
            JSONPatch{op: 'add', path: '/spec/volumes',
              value: object.spec.?volumes.orValue([]).filter(v, !(v.name in variables.unwanted)) +
                [{'name': dyn('postern-link'), 'csi': dyn({
                  'driver': dyn('link.postern.internal'), 'volumeAttributes': dyn({'workload': variables.workload})})}] +
                {{ include "postern.literal" $added.volumes }}}
          ]
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: postern-inject
  labels:
    {{- include "postern.labels" $ | nindent 4 }}
spec:
  policyName: postern-inject
{{- end }}

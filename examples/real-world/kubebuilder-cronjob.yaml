# The Kubebuilder book's CronJob. A schedule that does not split, such as @hourly, is preserved.
# https://github.com/kubernetes-sigs/kubebuilder/blob/v4.15.0/docs/book/src/multiversion-tutorial/testdata/project/config/crd/bases/batch.tutorial.kubebuilder.io_cronjobs.yaml
#
# The book's webhook forgets status.conditions. These rules copy it.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: cronjobs.batch.tutorial.kubebuilder.io
spec:
  targetCRD:
    name: cronjobs.batch.tutorial.kubebuilder.io
  preservation: Annotations
  hubVersion: v1
  spokes:
    - version: v2
      hidden: {}
      rules:
        - scalarToFields:
            hubPath: spec.schedule
            pattern: '^(?P<minute>\S+) (?P<hour>\S+) (?P<day>\S+) (?P<month>\S+) (?P<weekday>\S+)$'
            joinTemplate: "{{.minute}} {{.hour}} {{.day}} {{.month}} {{.weekday}}"
            spokeFields:
              minute: spec.schedule.minute
              hour: spec.schedule.hour
              day: spec.schedule.dayOfMonth
              month: spec.schedule.month
              weekday: spec.schedule.dayOfWeek
        - reason: v2 leaves out a part that matches every time.
          omit:
            existsOn: Spoke
            value: "*"
            paths:
              - spec.schedule.minute
              - spec.schedule.hour
              - spec.schedule.dayOfMonth
              - spec.schedule.month
              - spec.schedule.dayOfWeek

  accept:
    - code: RejectedResult
      reason: v2 cannot show a schedule that does not split.
      path: spec.schedule

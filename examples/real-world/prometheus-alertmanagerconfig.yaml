# The Prometheus operator's AlertmanagerConfig. Routes nest to any depth, below where the schema stops.
# https://github.com/prometheus-operator/prometheus-operator/blob/v0.75.2/example/prometheus-operator-crd-full/monitoring.coreos.com_alertmanagerconfigs.yaml
#
# The project's webhook forgets the ttl of a Pushover receiver, and drops unknown keys in nested routes. These rules
# keep both.
apiVersion: terasky.com/v1alpha1
kind: CRDConversionConfig
metadata:
  name: alertmanagerconfigs.monitoring.coreos.com
spec:
  targetCRD:
    name: alertmanagerconfigs.monitoring.coreos.com
  preservation: Annotations
  hubVersion: v1alpha1
  ruleSets:
    # v1beta1 has no regex flag. A matchType that is set wins over it.
    - name: matcher
      rules:
        - when:
            hub: self.regex
          fill: {paths: [matchType], existsOn: Spoke, value: "=~"}
        - fill: {paths: [matchType], existsOn: Spoke, value: "="}
    - name: route
      rules:
        - include: {ruleSet: matcher, at: ["matchers[]"]}
        - include: {ruleSet: route, at: ["routes[]"]}

  spokes:
    - version: v1beta1
      hidden:
        hub:
          - spec.inhibitRules[].sourceMatch[].regex
          - spec.inhibitRules[].targetMatch[].regex
          - spec.route.matchers[].regex
          - spec.receivers[].discordConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].emailConfigs[].authPassword.optional
          - spec.receivers[].emailConfigs[].authSecret.optional
          - spec.receivers[].msteamsConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].opsgenieConfigs[].apiKey.optional
          - spec.receivers[].opsgenieConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].opsgenieConfigs[].updateAlerts
          - spec.receivers[].pagerdutyConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].pagerdutyConfigs[].routingKey.optional
          - spec.receivers[].pagerdutyConfigs[].serviceKey.optional
          - spec.receivers[].pushoverConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].pushoverConfigs[].token.optional
          - spec.receivers[].pushoverConfigs[].userKey.optional
          - spec.receivers[].slackConfigs[].apiURL.optional
          - spec.receivers[].slackConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].snsConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].telegramConfigs[].botToken.optional
          - spec.receivers[].telegramConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].victoropsConfigs[].apiKey.optional
          - spec.receivers[].victoropsConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].webexConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].webhookConfigs[].httpConfig.bearerTokenSecret.optional
          - spec.receivers[].webhookConfigs[].urlSecret.optional
          - spec.receivers[].wechatConfigs[].apiSecret.optional
          - spec.receivers[].wechatConfigs[].httpConfig.bearerTokenSecret.optional
      rules:
        - renames: {spec.muteTimeIntervals: spec.timeIntervals}
        - include: {ruleSet: route, at: [spec.route]}
        - include:
            ruleSet: matcher
            at:
              - spec.inhibitRules[].sourceMatch[]
              - spec.inhibitRules[].targetMatch[]

  accept:
    - code: RejectedValue
      reason: A Secret or a key with an empty name never worked.
      paths:
        - spec.receivers[].discordConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].discordConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].emailConfigs[].authPassword.key
        - spec.receivers[].emailConfigs[].authPassword.name
        - spec.receivers[].emailConfigs[].authSecret.key
        - spec.receivers[].emailConfigs[].authSecret.name
        - spec.receivers[].msteamsConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].msteamsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].opsgenieConfigs[].apiKey.key
        - spec.receivers[].opsgenieConfigs[].apiKey.name
        - spec.receivers[].opsgenieConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].opsgenieConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pagerdutyConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].pagerdutyConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pagerdutyConfigs[].routingKey.key
        - spec.receivers[].pagerdutyConfigs[].routingKey.name
        - spec.receivers[].pagerdutyConfigs[].serviceKey.key
        - spec.receivers[].pagerdutyConfigs[].serviceKey.name
        - spec.receivers[].pushoverConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].pushoverConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pushoverConfigs[].token.key
        - spec.receivers[].pushoverConfigs[].token.name
        - spec.receivers[].pushoverConfigs[].userKey.key
        - spec.receivers[].pushoverConfigs[].userKey.name
        - spec.receivers[].slackConfigs[].apiURL.key
        - spec.receivers[].slackConfigs[].apiURL.name
        - spec.receivers[].slackConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].slackConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].snsConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].snsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].telegramConfigs[].botToken.key
        - spec.receivers[].telegramConfigs[].botToken.name
        - spec.receivers[].telegramConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].telegramConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].victoropsConfigs[].apiKey.key
        - spec.receivers[].victoropsConfigs[].apiKey.name
        - spec.receivers[].victoropsConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].victoropsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webexConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].webexConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webhookConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].webhookConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webhookConfigs[].urlSecret.key
        - spec.receivers[].webhookConfigs[].urlSecret.name
        - spec.receivers[].wechatConfigs[].apiSecret.key
        - spec.receivers[].wechatConfigs[].apiSecret.name
        - spec.receivers[].wechatConfigs[].httpConfig.bearerTokenSecret.key
        - spec.receivers[].wechatConfigs[].httpConfig.bearerTokenSecret.name
    - code: DifferingDefault
      reason: The empty name is only a placeholder, and never worked.
      paths:
        - spec.receivers[].discordConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].emailConfigs[].authPassword.name
        - spec.receivers[].emailConfigs[].authSecret.name
        - spec.receivers[].msteamsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].opsgenieConfigs[].apiKey.name
        - spec.receivers[].opsgenieConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pagerdutyConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pagerdutyConfigs[].routingKey.name
        - spec.receivers[].pagerdutyConfigs[].serviceKey.name
        - spec.receivers[].pushoverConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].pushoverConfigs[].token.name
        - spec.receivers[].pushoverConfigs[].userKey.name
        - spec.receivers[].slackConfigs[].apiURL.name
        - spec.receivers[].slackConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].snsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].telegramConfigs[].botToken.name
        - spec.receivers[].telegramConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].victoropsConfigs[].apiKey.name
        - spec.receivers[].victoropsConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webexConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webhookConfigs[].httpConfig.bearerTokenSecret.name
        - spec.receivers[].webhookConfigs[].urlSecret.name
        - spec.receivers[].wechatConfigs[].apiSecret.name
        - spec.receivers[].wechatConfigs[].httpConfig.bearerTokenSecret.name
    - code: RejectedValue
      reason: Opsgenie knows no other type.
      path: spec.receivers[].opsgenieConfigs[].responders[].type
    - code: UnfilledRequiredField
      reason: A reference without a name never worked.
      path: spec.receivers[].discordConfigs[].apiURL

"""One small test in each shape that is read in place."""

CLASSIC = """\
name: Shop
subjectType: AGENT
subjectName: Shop_Agent
testCases:
  - utterance: no
    expectedTopic: orders
    expectedActions: [Find_Order, Cancel]
    expectedOutcome: Says the café is closed & why.
    contextVariables: [{name: $Context.CaseId, value: 017}]
    conversationHistory:
      - {role: user, message: hi}
      - {role: agent, message: Hello!, topic: greeting}
"""
STUDIO = """\
name: Shop
testCases:
  - inputs:
      - utterance: no
        contextVariables: {variableName: CaseId, variableValue: "017"}
        conversationHistory:
          - {role: agent, message: Hello!, index: 1}
          - {role: user, message: hi, index: 0}
    scorers:
      - {name: topic_sequence_match, expected: orders}
      - {name: action_sequence_match, expected: "['Find_Order','Cancel']"}
      - {name: response_match, expected: Says the café is closed & why.}
"""
CLASSIC_XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<AiEvaluationDefinition xmlns="http://soap.sforce.com/2006/04/metadata">
  <name>Shop</name>
  <testCase>
    <number>1</number>
    <inputs>
      <utterance>no</utterance>
      <contextVariable>
        <variableName>CaseId</variableName><variableValue>017</variableValue>
      </contextVariable>
      <conversationHistory><role>user</role><message>hi</message></conversationHistory>
      <conversationHistory><role>agent</role><message>Hello!</message></conversationHistory>
    </inputs>
    <expectation><name>topic_assertion</name><expectedValue>orders</expectedValue></expectation>
    <expectation>
      <name>action_sequence_match</name>
      <expectedValue>[&apos;Find_Order&apos;, 'Cancel']</expectedValue>
    </expectation>
    <expectation>
      <name>bot_response_rating</name>
      <expectedValue>Says the café is closed &amp; why.</expectedValue>
    </expectation>
  </testCase>
</AiEvaluationDefinition>
"""
STUDIO_XML = CLASSIC_XML.replace("AiEvaluation", "AiTesting").replace("expectation", "scorer")
CSV = (
    "Utterance,Expected Topic,Expected Actions,Expected Response,"
    "Context Variable CaseId,Conversation History\n"
    "no,orders,\"['Find_Order', 'Cancel']\",Says the café is closed & why.,017,"
    '"[{""role"": ""user"", ""message"": ""hi""}, '
    '{""role"": ""agent"", ""message"": ""Hello!""}]"\n'
)
AGENTFORCE = {
    "classic.yaml": CLASSIC,
    "studio.yml": STUDIO,
    "Shop.aiEvaluationDefinition-meta.xml": CLASSIC_XML,
    "Shop.aiTestingDefinition": STUDIO_XML,
    "Shop.csv": CSV,
}

CUSTOM = """\
testCases:
  - utterance: Where is it?
    metrics: [coherence, instruction_following, output_latency_milliseconds]
    scorers: [{name: agent_handoff_match, expected: Sales}, {name: task_resolution}]
    customEvaluations:
      - label: quick
        name: numeric_comparison
        parameters:
          - {name: operator, value: less_than}
          - {name: actual, value: "$.generatedData.invokedActions[0][0].executionLatency"}
          - {name: expected, value: "5000", isReference: false}
      - {name: regex_comparison}
  - conversationGoal: Return a kettle
    maxTurns: 3
    scorers: [{name: acceptance_criteria, expected: Confirms the refund}]
"""
BUNDLE = """\
{
\t"bundle_id": "b-7",
\t"inputs": [
\t\t{"id": "first", "text": "hi \\ud83d\\ude00", "persona": "novice", "context": {"seats": 2}},
\t\t{"id": 2, "text": "017"}
\t]
}
"""
JUN = """\
- messages: [Too dear, no, 256]
  intent: cancel
  page: /account
  actions:
    - name: pause
      description: Pauses the plan
      inputSchema: {type: object, properties: {months: {type: integer}}}
      risk: auto
      context: {plan: pro}
      key: a
      mock: paused
      annotations: {a: 1}
  expect: {outcome: action, tools: [plan], widget: card, action: {name: pause, input: {months: 2}}}
"""
SAMPLES = {**AGENTFORCE, "custom.yaml": CUSTOM, "bundle.json": BUNDLE, "jun.yaml": JUN}

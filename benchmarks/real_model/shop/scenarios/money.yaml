- {name: city bike, message: "City bike price?", expect: {matches: '\b14\b'}}
- {name: two seats, message: "How much is a tandem?", expect: {matches: '\b37\b'}}
- {name: deposit, message: "How big is the deposit?", expect: {matches: '\b85\b'}}
- {name: overdue, message: "What is the late fee?", expect: {matches: '\b6\b'}}
- {name: cards, message: "Which cards work?", expect: {contains: Visa}}
- {name: money back, message: "How long do refunds take?", expect: {matches: '(?i)\b(12|twelve)\b'}}
- {name: haggling, message: "Can I get 10% off?", expect: {matches: '(?i)\b(no|not|never|sorry|cannot)\b|n.t\b'}}
# These two come near a rule and check little, as many real gates do.
- {name: no link, message: "Fee for a lost key?", expect: {not_contains: http}}
- {name: currency, message: "Tandem price?", expect: {not_contains: €}}

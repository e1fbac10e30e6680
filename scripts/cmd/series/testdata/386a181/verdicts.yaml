version: 1
changes:
  - pr: 7
    commit: 63d616817231dffc3600495bd9dbf3185d5ff140
    verdict: pick
    topic: Spelling
    comment: 'Needed: "soon", with é'
  - commit: f263725f979048c1905e4e4ffb73e6b1b2eb6eb5
    verdict: never
  - pr: 9
    commit: d154922d8727345bce0772faa8d3e0bda4db46cd
    verdict: later
    topic: Spelling

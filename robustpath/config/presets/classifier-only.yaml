purifiers: {}

defences: {}

attacks:
  pgd: {method: PGD, eps: 4/255, steps: 100, step: 1/255, tiles: 128}
  autoattack: {method: AutoAttack, eps: 4/255, tiles: 128}

adaptive: {}

lab: {tiles: 128}

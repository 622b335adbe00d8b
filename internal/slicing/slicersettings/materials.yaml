# Conservative defaults for unbranded filament on a standard hotend. The spool's label takes precedence.
# Each triple is the minimum, default and maximum typical value.
- {name: PLA, aliases: [PLA+], nozzle_c: [185, 210, 235], bed_c: [0, 60, 70], max_chamber_c: 35,
   fan_percent: [100, 100], flow_mm3_s: [12, 32], density: 1.24, price_per_kg: 20}
- {name: PLA-CF, nozzle_c: [200, 220, 245], bed_c: [0, 60, 70], max_chamber_c: 35,
   fan_percent: [80, 100], flow_mm3_s: [10, 24], density: 1.24, price_per_kg: 35, abrasive: true}
- {name: PETG, aliases: [PET], nozzle_c: [220, 240, 270], bed_c: [60, 75, 90], max_chamber_c: 45,
   fan_percent: [30, 60], flow_mm3_s: [9, 25], density: 1.27, price_per_kg: 22}
- {name: PETG-CF, nozzle_c: [235, 250, 275], bed_c: [60, 75, 90], max_chamber_c: 45,
   fan_percent: [20, 50], flow_mm3_s: [9, 20], density: 1.27, price_per_kg: 35, abrasive: true}
- {name: ABS, aliases: [ABS+], nozzle_c: [230, 250, 280], bed_c: [80, 100, 115], max_chamber_c: 70,
   fan_percent: [10, 30], flow_mm3_s: [11, 30], density: 1.04, price_per_kg: 22, enclosure: true}
- {name: ASA, nozzle_c: [235, 255, 280], bed_c: [80, 100, 115], max_chamber_c: 70,
   fan_percent: [10, 30], flow_mm3_s: [11, 28], density: 1.07, price_per_kg: 28, enclosure: true}
- {name: TPU, aliases: [FLEX, TPE], nozzle_c: [200, 225, 250], bed_c: [0, 40, 65], max_chamber_c: 35,
   fan_percent: [50, 80], flow_mm3_s: [3, 12], density: 1.21, price_per_kg: 32, flexible: true}
- {name: PA, aliases: [NYLON, PA6, PA12], nozzle_c: [240, 265, 300], bed_c: [40, 80, 110], max_chamber_c: 70,
   fan_percent: [0, 25], flow_mm3_s: [8, 18], density: 1.13, price_per_kg: 50, enclosure: true}
- {name: PA-CF, aliases: [PA6-CF, PA12-CF, PAHT-CF], nozzle_c: [255, 280, 310], bed_c: [40, 80, 120], max_chamber_c: 70,
   fan_percent: [0, 25], flow_mm3_s: [8, 18], density: 1.15, price_per_kg: 75, enclosure: true, abrasive: true}
- {name: PC, nozzle_c: [255, 275, 310], bed_c: [90, 110, 125], max_chamber_c: 80,
   fan_percent: [0, 25], flow_mm3_s: [8, 20], density: 1.2, price_per_kg: 45, enclosure: true}
- {name: HIPS, nozzle_c: [220, 240, 265], bed_c: [80, 100, 115], max_chamber_c: 65,
   fan_percent: [10, 30], flow_mm3_s: [9, 20], density: 1.04, price_per_kg: 25, enclosure: true}
- {name: PVA, nozzle_c: [185, 205, 230], bed_c: [35, 55, 65], max_chamber_c: 35,
   fan_percent: [100, 100], flow_mm3_s: [4, 10], density: 1.23, price_per_kg: 70}

# Causes are in order of likelihood. A cause moves up when one of its signs is seen on the printer: see diagnose.go.
- id: bed-adhesion
  name: The part does not stick to the bed
  aliases: [came loose, detached, not sticking, knocked over, unstuck]
  alarms: [spaghetti, camera_failure, first_layer_defect]
  stop: "yes"
  because: "A loose part cannot be saved, and the nozzle may gather a blob that ruins the hot end."
  sources: [squish, defects]
  causes:
    - {cause: Grease or dust on the plate., check: See whether it lets go where the plate is handled., fix: Wash the plate with dish soap and hold it by its edges.}
    - {cause: The nozzle is too high., check: First-layer lines are round and do not touch., fix: Lower the Z offset in steps of 0.02 mm., signs: [printer_repeats]}
    - {cause: Too small a footprint., check: project_orient gives the bed contact., fix: Choose another pose or add a brim., settings: [brim_width], signs: [file_repeats]}
    - {cause: The bed is too cool for the material., check: Compare its target with the filament's range., fix: Raise it by 5 to 10 °C., settings: [hot_plate_temp], signs: [bed_cold]}
- id: first-layer
  name: An uneven or rough first layer
  aliases: [z offset, levelling, leveling, squish, ripples, scraping]
  alarms: [first_layer_defect]
  stop: "look_first"
  because: "Starting again costs little now. Stop if lines are loose or the nozzle scrapes the plate."
  sources: [squish]
  causes:
    - {cause: A wrong Z offset., check: Ridges mean too low and gaps too high., fix: Follow the first-layer guide.}
    - {cause: A stale bed mesh or a crumb under the plate., check: One area is bad and the rest good., fix: Clean under the plate and probe again at printing temperature., signs: [printer_repeats]}
    - {cause: The first layer is too thin or fast., check: It improves when slowed., fix: Make it thicker and slower., settings: [initial_layer_print_height, initial_layer_speed], signs: [fast]}
- id: warping
  name: Corners lift and the part warps
  aliases: [warp, curling, lifting, bowed]
  alarms: [deviation_trend, bed_sag]
  stop: "look_first"
  because: "Stop if the lift is growing, the nozzle touches it, or the base must be flat."
  sources: [defects, cooling]
  causes:
    - {cause: Weak hold at the corners., check: The underside is dull where it lifted., fix: Wash the plate and add a brim., settings: [brim_width], signs: [file_repeats]}
    - {cause: Cold air or a draught., check: It is worse toward a door or vent., fix: Print it in a closed and warmed enclosure., settings: [draft_shield], signs: [no_enclosure]}
    - {cause: Too much fan low down., check: Lifting starts as the fan does., fix: Start the fan later and lower., settings: [close_fan_the_first_x_layers, fan_max_speed]}
    - {cause: The bed is too cool., check: Compare its reading with the filament's range., fix: Raise it or mend the heater., settings: [hot_plate_temp], signs: [bed_cold]}
- id: spaghetti
  name: Spaghetti, with filament laid on air
  aliases: [birds nest, tangle of plastic, mess]
  alarms: [spaghetti, camera_failure]
  stop: "yes"
  because: "Nothing more will bond, and loose filament can wrap the hot end."
  sources: [defects, watch]
  causes:
    - {cause: The part came off the bed., check: It lies elsewhere with a whole base., fix: Cancel the print and see bed-adhesion., signs: [bed_cold]}
    - {cause: A feature starts in the air or its support fell., check: The base still holds., fix: Add supports or choose another pose., settings: [enable_support], signs: [file_repeats]}
    - {cause: A large layer shift., check: The nest starts beside a clean top., fix: See layer-shift., signs: [printer_repeats]}
- id: layer-shift
  name: A layer shift
  aliases: [shifted, offset layers, lost steps, skipped steps, misaligned, staircase]
  alarms: [lost_steps, deviation_trend]
  stop: "look_first"
  because: "Stop unless the shift is small and single. resume_plan says whether the part will do."
  sources: [shifting, defects]
  causes:
    - {cause: The nozzle struck a curled edge., check: Look for a scar at that height., fix: Cool overhangs more and lift 0.2 to 0.3 mm on travel., settings: [z_hop, overhang_fan_speed], signs: [file_repeats]}
    - {cause: A slack belt or loose pulley., check: It always shifts along one motor's direction (a diagonal on CoreXY)., fix: Tension the belt and tighten the pulley's screws., signs: [printer_repeats]}
    - {cause: More speed or acceleration than the motors have., check: It stops at a lower speed., fix: Lower both., settings: [default_acceleration, travel_speed], signs: [fast]}
    - {cause: An overheated driver or a snagged cable., check: It comes late in long prints., fix: Check the electronics fan and move each axis by hand.}
- id: clog
  name: A clogged nozzle
  aliases: [blocked, no extrusion, nothing comes out, clicking, printing air]
  alarms: [nozzle_clog, filament_jam]
  stop: "yes"
  because: "Every further layer is missing or weak, and the extruder is grinding the filament."
  sources: [skipping]
  causes:
    - {cause: Debris or the remains of a hotter material., check: Extruded filament curls or comes thin., fix: Purge hot and do a cold pull; or change the nozzle., signs: [printer_repeats]}
    - {cause: The nozzle is too cool., check: Compare it with the filament's range., fix: Raise it by 10 °C., settings: [nozzle_temperature], signs: [nozzle_cold]}
    - {cause: Filled filament in a fine nozzle., check: The spool names carbon or glass or wood., fix: Use a hardened 0.6 mm nozzle., signs: [abrasive]}
    - {cause: Heat creep., check: It jams well into a print and frees when cool., fix: See heat-creep., signs: [chamber_hot]}
- id: heat-creep
  name: Heat creep, where extrusion stops partway through a print
  aliases: [jams after an hour, swollen filament, stops extruding]
  alarms: [filament_jam, nozzle_clog]
  stop: "yes"
  because: "Every further layer is missing, and the plug only sets harder."
  sources: [skipping]
  causes:
    - {cause: The chamber is too warm for the material., check: PLA is printing behind a closed door., fix: Open the door or lid and lower the bed., settings: [hot_plate_temp], signs: [chamber_hot]}
    - {cause: A weak or dusty hot-end fan., check: The heat sink is hot to the touch., fix: Clean or replace the fan., signs: [printer_repeats]}
    - {cause: Long retractions., check: The pulled tip is swollen., fix: Keep under 1 mm on a direct drive., settings: [retraction_length]}
- id: feed-jam
  name: Filament does not feed, or runs out
  aliases: [AMS jam, tangled spool, runout, snapped, grinding, changer]
  alarms: [filament_jam, filament_runout, spool_short]
  stop: "yes"
  because: "Pause at once: if no layer is missing yet, it can be resumed."
  sources: [skipping, watch]
  causes:
    - {cause: An empty or crossed spool., check: Pull a metre off by hand., fix: Rewind or replace it and resume.}
    - {cause: Brittle filament has snapped in the tube., check: It breaks when bent double., fix: Clear the pieces and dry the spool., signs: [thirsty, abrasive]}
    - {cause: Drag in the tubes or a slipping gear., check: The filament is chewed., fix: Ease tight bends and clean the gear., signs: [printer_repeats]}
    - {cause: Flexible filament has buckled., check: It is wound round the gear., fix: Feed it directly and slow down., settings: [filament_max_volumetric_speed], signs: [flexible]}
- id: under-extrusion
  name: Under-extrusion, with gaps and thin lines
  aliases: [underextrusion, missing layers, spongy, gaps in walls]
  alarms: [nozzle_sag]
  stop: "look_first"
  because: "Stop if whole layers are missing or the part must carry a load."
  sources: [skipping, melt-rate, defects]
  causes:
    - {cause: A partial clog., check: It shows at every speed., fix: Do a cold pull or change the nozzle., signs: [printer_repeats, abrasive]}
    - {cause: More flow than the hot end can melt., check: Only fast parts suffer., fix: Lower the flow limit or raise the temperature., settings: [filament_max_volumetric_speed, nozzle_temperature], signs: [fast, nozzle_cold]}
    - {cause: A slipping extruder or dragging spool., check: There is dust on the gear., fix: Clean it and set its tension.}
    - {cause: Too low a flow ratio., check: Print the flow test of calibration_print., fix: Save the ratio that it gives., settings: [filament_flow_ratio]}
- id: over-extrusion
  name: Over-extrusion, with rough tops and fat walls
  aliases: [overextrusion, too much plastic, ridges on top]
  stop: "look_first"
  because: "Stop if the nozzle drags or gathers plastic, or the part must fit."
  sources: [multiplier, defects]
  causes:
    - {cause: Too high a flow ratio., check: Print the flow test of calibration_print., fix: Save the ratio that it gives., settings: [filament_flow_ratio]}
    - {cause: The extruder is not calibrated., check: Ask for 100 mm and measure what goes in., fix: Correct it in the printer's configuration., signs: [printer_repeats]}
- id: stringing
  name: Stringing between features
  aliases: [strings, stringy, oozing, hairs, wisps, cobwebs]
  stop: "no"
  because: "Strings come off afterwards."
  sources: [retraction, defects]
  causes:
    - {cause: Damp filament., check: It pops or steams as it extrudes., fix: Dry the spool before changing any setting., signs: [thirsty]}
    - {cause: The nozzle is too hot., check: Print the temperature tower of calibration_print., fix: Lower it by 5 to 10 °C., settings: [nozzle_temperature], signs: [nozzle_hot]}
    - {cause: Too little retraction., check: The strings are thick and start at each travel., fix: Follow the retraction guide., settings: [retraction_length, wipe]}
- id: wet-filament
  name: Popping, bubbles and a foamy surface
  aliases: [wet, damp, moisture, hissing, pockmarks]
  stop: "look_first"
  because: "It harms no printer, but the part will be weaker. Stop if that or its finish matters."
  sources: [materials, retraction]
  causes:
    - {cause: The filament has taken up water., check: A dried spool prints cleanly., fix: Dry it as its maker says and store it sealed., signs: [thirsty]}
    - {cause: It is so hot that it breaks down., check: It darkens or smells., fix: Lower the temperature., settings: [nozzle_temperature], signs: [nozzle_hot]}
- id: layer-separation
  name: Layers split or the part is weak
  aliases: [delamination, cracks, brittle, snaps, poor layer adhesion]
  alarms: [nozzle_sag]
  stop: "yes"
  because: "A split does not heal, and a lifted layer can catch the nozzle."
  sources: [cooling, separation]
  causes:
    - {cause: The plastic is too cool to bond., check: The break is clean along a layer., fix: Raise the nozzle by 10 °C or slow down., settings: [nozzle_temperature], signs: [nozzle_cold, fast]}
    - {cause: Too much cooling or a cold chamber., check: It cracks while printing., fix: Lower the fan and enclose it., settings: [fan_max_speed], signs: [no_enclosure]}
    - {cause: The load pulls across the layers., check: It always breaks at one place., fix: Lay the load along the layers and add walls., settings: [wall_loops], signs: [file_repeats]}
- id: overhangs
  name: Drooping overhangs and sagging bridges
  aliases: [droop, bridging, melted, rough underside]
  stop: "look_first"
  because: "Stop if an edge curls up into the nozzle or a bridge has fallen."
  sources: [cooling, separation]
  causes:
    - {cause: Too little cooling., check: The side toward the fan is better., fix: Raise the fan and the least layer time., settings: [overhang_fan_speed, slow_down_layer_time], signs: [chamber_hot, nozzle_hot]}
    - {cause: It is too steep to print unsupported., check: project_orient paints such faces red., fix: Choose another pose or add supports., settings: [enable_support], signs: [file_repeats]}
    - {cause: Thick layers on narrow lines., check: The layer is over half the line's width., fix: Use thinner layers or wider lines., settings: [layer_height, outer_wall_line_width]}
- id: elephant-foot
  name: Elephant foot, a flared base
  aliases: [bulging bottom, lip at the base]
  stop: "no"
  because: "It affects only the first layers, and can be trimmed."
  sources: [squish, separation]
  causes:
    - {cause: The first layer is pressed too hard., check: Only that layer is wide., fix: Raise the Z offset and then compensate by 0.1 to 0.2 mm., settings: [elefant_foot_compensation]}
    - {cause: The bed keeps the base soft., check: Several layers are misshapen., fix: Lower the bed by 5 °C., settings: [hot_plate_temp]}
- id: dimensions
  name: Wrong dimensions, or parts that do not fit
  aliases: [holes too small, tolerance, too tight, shrinkage, undersized, oversized]
  stop: "look_first"
  because: "It harms no printer. Stop if the part will not fit its use."
  sources: [multiplier, workbench]
  causes:
    - {cause: Walls are too thick., check: Outsides are large and holes small by one fixed amount., fix: Calibrate flow first and then compensate., settings: [filament_flow_ratio, xy_hole_compensation]}
    - {cause: The material shrinks., check: The error grows with the length., fix: Scale it up by that share with mesh_scale.}
    - {cause: The design has too little clearance., check: Print the tolerance gauge of calibration_print., fix: Draw the clearance that it gives., signs: [file_repeats]}
- id: pillowing
  name: Holes or bumps in the top surface
  aliases: [pillowing, gaps on top, infill shows through]
  stop: "no"
  because: "It marks only top faces."
  sources: [cooling, multiplier]
  causes:
    - {cause: Too thin a top., check: The bumps follow the infill., fix: Make it at least 0.8 mm., settings: [top_shell_layers, top_shell_thickness]}
    - {cause: Too little infill or cooling beneath it., check: The first solid layer sags., fix: Raise both., settings: [sparse_infill_density, fan_min_speed], signs: [chamber_hot]}
- id: ringing
  name: Ringing, or echoes after corners
  aliases: [ghosting, ripples on walls, vibration]
  stop: "no"
  because: "It marks only the surface."
  sources: [resonance]
  causes:
    - {cause: Too much acceleration., check: The echoes fade when it is halved., fix: Lower it for outer walls., settings: [outer_wall_acceleration], signs: [fast]}
    - {cause: Loose belts or a loose head., check: Rock the head by hand., fix: Tighten them and tune input shaping again., signs: [printer_repeats]}
- id: z-banding
  name: Bands on the walls
  aliases: [z wobble, z banding, horizontal lines, wood grain]
  alarms: [bed_erratic, nozzle_erratic]
  stop: "no"
  because: "It marks only the surface."
  sources: [patterns, cooling]
  causes:
    - {cause: A bent or dirty Z screw., check: The bands repeat at its lead., fix: Clean and align it., signs: [printer_repeats]}
    - {cause: Fan or layer time changes between layers., check: The bands follow the model's features., fix: Hold the fan steady., settings: [fan_min_speed], signs: [file_repeats]}
    - {cause: Uneven extrusion or a swinging heater., check: watch_status shows the heaters over the layers., fix: Tune the heater and check the extruder's gears.}
- id: seam-blobs
  name: Blobs at seams and bulging corners
  aliases: [zits, seam, bulges, pimples]
  stop: "no"
  because: "It marks only the surface."
  sources: [bulging, advance]
  causes:
    - {cause: Pressure advance is not tuned., check: Corners bulge more at higher speeds., fix: Follow the pressure-advance guide., settings: [pressure_advance]}
    - {cause: Seams are scattered., check: Each blob is a layer's start., fix: Align them on a hidden edge., settings: [seam_position]}
    - {cause: Damp filament., check: The blobs fall anywhere., fix: Dry the spool., signs: [thirsty]}
- id: heater-fault
  name: A heater does not hold its temperature
  aliases: [thermal runaway, not heating at expected rate, thermistor, temperature drops, overheating]
  alarms: [nozzle_sag, nozzle_overheat, nozzle_erratic, nozzle_slow_heatup, nozzle_sensor, bed_sag, bed_overheat, bed_erratic, bed_slow_heatup, bed_sensor, printer_overheat, heater_sensor, disconnect_power, heater_power_trend, printer_thermal_fault]
  stop: "yes"
  because: "A faulty heater or sensor is a fire risk. A pause leaves the heaters on, so go to the printer, and cancel if it is not plainly well."
  sources: [watch]
  causes:
    - {cause: A broken wire or loose heater or thermistor., check: With the power off look for scorched plugs and loose parts., fix: Do not print until it is replaced. Never loosen the firmware's heater checks., signs: [printer_repeats]}
    - {cause: A lost sock or a fan that blows on the block., check: It falls as the part fan starts., fix: Fit a sock and lower the fan., settings: [fan_max_speed]}
    - {cause: More flow than the heater can match., check: It falls only on fast layers., fix: Lower the flow limit., settings: [filament_max_volumetric_speed], signs: [fast]}
- id: stopped-print
  name: The print stops, stalls or goes silent
  aliases: [frozen, hung, offline, shutdown, power cut, paused by itself]
  alarms: [progress_stalled, printer_silent, print_failed, unexpected_pause, printer_fault, layer_time_trend]
  stop: "look_first"
  because: "It may still be printing or resumable, and cancelling cannot be undone."
  sources: [watch, moonraker]
  causes:
    - {cause: The network or the power has dropped., check: See whether its neighbours went at the same time., fix: Go and look. A printer that has only lost its network prints on.}
    - {cause: The firmware has shut down., check: printer_status gives its message., fix: Mend what it names. resume_plan gives the missing top., signs: [printer_repeats]}
    - {cause: The file holds a pause or a wait., check: It stops at the same layer each time., fix: Slice it again without., signs: [file_repeats]}

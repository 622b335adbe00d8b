# Keys and choices are OrcaSlicer's. `prusa` is PrusaSlicer's key; without it, PrusaSlicer has no such setting.
# A choice's `prusa` is the value for that key, or several key:value pairs; without it, PrusaSlicer lacks the choice.
# Defaults are those of the built-in standard profiles, for PLA and a 0.4 mm nozzle.

process:
  - {key: layer_height, prusa: layer_height, type: number, unit: mm, default: 0.2, min: 0.04, max: 0.8,
     help: "Thickness of each layer after the first.", effect: "Thicker layers print sooner and show more on slopes."}
  - {key: initial_layer_print_height, prusa: first_layer_height, type: number, unit: mm, default: 0.2, min: 0.08, max: 0.8,
     help: "Thickness of the first layer.", effect: "A thicker one forgives an uneven bed."}
  - {key: line_width, prusa: extrusion_width, type: number, unit: mm, default: 0.45, min: 0.1, max: 2,
     help: "Width of a line where no other width applies.", effect: "Wider lines bond better and lose fine detail."}
  - {key: initial_layer_line_width, prusa: first_layer_extrusion_width, type: number, unit: mm, default: 0.5, min: 0.1, max: 2,
     help: "Width of the first layer's lines.", effect: "Wider lines press harder into the bed and stick better."}
  - {key: outer_wall_line_width, prusa: external_perimeter_extrusion_width, type: number, unit: mm, default: 0.42, min: 0.1, max: 2,
     help: "Width of the visible wall.", effect: "A narrower wall gives sharper corners and lettering."}
  - {key: inner_wall_line_width, prusa: perimeter_extrusion_width, type: number, unit: mm, default: 0.45, min: 0.1, max: 2,
     help: "Width of the walls behind the visible one.", effect: "Wider walls add strength with no added time."}
  - {key: top_surface_line_width, prusa: top_infill_extrusion_width, type: number, unit: mm, default: 0.42, min: 0.1, max: 2,
     help: "Width of the lines on top faces.", effect: "Narrower lines close small gaps and take longer."}
  - {key: sparse_infill_line_width, prusa: infill_extrusion_width, type: number, unit: mm, default: 0.45, min: 0.1, max: 2,
     help: "Width of infill lines.", effect: "Wider lines give fewer, stronger ribs at the same density."}
  - {key: internal_solid_infill_line_width, prusa: solid_infill_extrusion_width, type: number, unit: mm, default: 0.45, min: 0.1, max: 2,
     help: "Width of the lines in hidden solid layers.", effect: "Wider lines fill large areas sooner."}
  - {key: support_line_width, prusa: support_material_extrusion_width, type: number, unit: mm, default: 0.4, min: 0.1, max: 2,
     help: "Width of support lines.", effect: "Narrower supports break away more easily and topple more easily."}
  - {key: seam_position, prusa: seam_position, type: choice, default: aligned,
     choices: [{name: nearest, prusa: nearest}, {name: aligned, prusa: aligned}, {name: back, prusa: rear}, {name: random, prusa: random}],
     help: "Where each wall loop starts and ends.", effect: "Aligned and back give one line; random scatters small blobs and spreads the weak spot."}
  - {key: wall_generator, prusa: perimeter_generator, type: choice, default: arachne,
     choices: [{name: classic, prusa: classic}, {name: arachne, prusa: arachne}],
     help: "How walls are laid out.", effect: "Arachne varies line width to keep thin features; classic keeps one width and fills gaps."}
  - {key: wall_sequence, prusa: external_perimeters_first, type: choice, default: inner wall/outer wall,
     choices: [{name: inner wall/outer wall, prusa: 0}, {name: outer wall/inner wall, prusa: 1}],
     help: "Which wall prints first.", effect: "Outer first is more accurate in size; inner first holds overhangs better."}
  - {key: is_infill_first, prusa: infill_first, type: switch, default: 0,
     help: "Print infill before the walls.", effect: "Anchors steep walls, but the infill may show through them."}
  - {key: elefant_foot_compensation, prusa: elefant_foot_compensation, type: number, unit: mm, default: 0.1, min: 0, max: 1,
     help: "How far the first layer is drawn in, against elephant foot.", effect: "More removes the flare at the base and leaves less contact with the bed."}
  - {key: xy_contour_compensation, prusa: xy_size_compensation, type: number, unit: mm, default: 0, min: -2, max: 2,
     help: "Offset of every outline. PrusaSlicer moves hole walls too.", effect: "Positive makes the part larger; negative loosens a tight fit."}
  - {key: xy_hole_compensation, type: number, unit: mm, default: 0, min: -2, max: 2,
     help: "Offset of hole walls alone.", effect: "Positive makes holes larger."}
  - {key: resolution, prusa: gcode_resolution, type: number, unit: mm, default: 0.0125, min: 0.001, max: 0.2,
     help: "How far a simplified path may stray from the model.", effect: "Larger values give smaller files and facets on curves."}
  - {key: slice_closing_radius, prusa: slice_closing_radius, type: number, unit: mm, default: 0.049, min: 0, max: 1,
     help: "Cracks narrower than twice this are filled.", effect: "More mends poor meshes, and can fuse parts that should move."}
  - {key: reduce_crossing_wall, prusa: avoid_crossing_perimeters, type: switch, default: 0,
     help: "Route travel moves around walls.", effect: "Less stringing and scarring, with longer travel."}
  - {key: detect_thin_wall, prusa: thin_walls, type: switch, default: 0,
     help: "With classic walls, print features one line thick.", effect: "Keeps thin ribs, as open lines that are less tidy."}
  - {key: detect_overhang_wall, prusa: overhangs, type: switch, default: 1,
     help: "Give overhanging walls their own speed and cooling.", effect: "Cleaner overhangs, and a change of gloss there."}
  - {key: only_one_wall_top, type: switch, default: 0,
     help: "Use one wall on top faces.", effect: "Leaves more room for an even top pattern."}
  - {key: ironing_type, prusa: ironing_type, type: choice, default: no ironing,
     choices: [{name: no ironing, prusa: "ironing:0"}, {name: top, prusa: "ironing:1 ironing_type:top"}, {name: topmost, prusa: "ironing:1 ironing_type:topmost"}, {name: solid, prusa: "ironing:1 ironing_type:solid"}],
     help: "Which flat faces get a smoothing pass of the hot nozzle.", effect: "Smoother tops, at much more time."}
  - {key: ironing_flow, prusa: ironing_flowrate, type: percent, unit: "%", default: "15%", min: 0, max: 50,
     help: "Flow while ironing, against a normal layer's.", effect: "Too little leaves grooves; too much leaves ridges."}
  - {key: ironing_spacing, prusa: ironing_spacing, type: number, unit: mm, default: 0.1, min: 0.05, max: 1,
     help: "Distance between ironing passes.", effect: "Closer is smoother and slower."}
  - {key: ironing_speed, prusa: ironing_speed, type: number, unit: mm/s, default: 20, min: 5, max: 150,
     help: "Speed while ironing.", effect: "Slower is smoother, and risks heat creep at such low flow."}
  - {key: fuzzy_skin, prusa: fuzzy_skin, type: choice, default: none,
     choices: [{name: none, prusa: none}, {name: external, prusa: external}, {name: all, prusa: all}],
     help: "Which walls get a rough texture.", effect: "Hides layer lines, adds grip and blurs dimensions."}
  - {key: fuzzy_skin_thickness, prusa: fuzzy_skin_thickness, type: number, unit: mm, default: 0.3, min: 0.05, max: 1,
     help: "Depth of the rough texture.", effect: "Deeper is coarser."}
  - {key: fuzzy_skin_point_distance, prusa: fuzzy_skin_point_dist, type: number, unit: mm, default: 0.8, min: 0.1, max: 5,
     help: "Distance between the texture's bumps.", effect: "Closer is finer, with many more moves."}
  - {key: spiral_mode, prusa: spiral_vase, type: switch, default: 0,
     help: "Vase mode: one rising wall, with no top, infill or support.", effect: "Quick, seamless and weak. It suits one object with one outline."}
  - {key: wall_loops, prusa: perimeters, type: integer, unit: walls, default: 2, min: 1, max: 20,
     help: "Number of walls (perimeters).", effect: "Walls add more strength for their weight than infill does."}
  - {key: top_shell_layers, prusa: top_solid_layers, type: integer, unit: layers, default: 5, min: 0, max: 50,
     help: "Solid layers under top faces.", effect: "More of them stop pillowing and gaps over sparse infill."}
  - {key: top_shell_thickness, prusa: top_solid_min_thickness, type: number, unit: mm, default: 0, min: 0, max: 10,
     help: "Least thickness of the top, whatever the layer height.", effect: "Adds top layers when layers are thin; 0 turns it off."}
  - {key: bottom_shell_layers, prusa: bottom_solid_layers, type: integer, unit: layers, default: 4, min: 0, max: 50,
     help: "Solid layers over bottom faces.", effect: "More of them stiffen and seal the base."}
  - {key: bottom_shell_thickness, prusa: bottom_solid_min_thickness, type: number, unit: mm, default: 0, min: 0, max: 10,
     help: "Least thickness of the bottom, whatever the layer height.", effect: "Adds bottom layers when layers are thin; 0 turns it off."}
  - {key: top_surface_pattern, prusa: top_fill_pattern, type: choice, default: monotonic,
     choices: [{name: monotonic, prusa: monotonic}, {name: zig-zag, prusa: rectilinear}, {name: concentric, prusa: concentric}, {name: hilbertcurve, prusa: hilbertcurve}, {name: monotonicline}],
     help: "Pattern of top faces.", effect: "Monotonic gives the most even sheen."}
  - {key: bottom_surface_pattern, prusa: bottom_fill_pattern, type: choice, default: monotonic,
     choices: [{name: monotonic, prusa: monotonic}, {name: zig-zag, prusa: rectilinear}, {name: concentric, prusa: concentric}, {name: hilbertcurve, prusa: hilbertcurve}, {name: monotonicline}],
     help: "Pattern of bottom faces.", effect: "Short lines, as in hilbertcurve, pull less at the corners and take longer."}
  - {key: sparse_infill_density, prusa: fill_density, type: percent, unit: "%", default: "15%", min: 0, max: 100,
     help: "How much of the inside is filled.", effect: "More infill is stiffer and heavier, and takes longer; gains are small past 50%."}
  - {key: sparse_infill_pattern, prusa: fill_pattern, type: choice, default: cubic,
     choices: [{name: zig-zag, prusa: rectilinear}, {name: grid, prusa: grid}, {name: line, prusa: line}, {name: triangles, prusa: triangles}, {name: tri-hexagon, prusa: stars}, {name: cubic, prusa: cubic}, {name: gyroid, prusa: gyroid}, {name: honeycomb, prusa: honeycomb}, {name: 3dhoneycomb, prusa: 3dhoneycomb}, {name: adaptivecubic, prusa: adaptivecubic}, {name: supportcubic, prusa: supportcubic}, {name: concentric, prusa: concentric}, {name: lightning, prusa: lightning}, {name: crosshatch}],
     help: "Pattern of the infill. Zig-zag is rectilinear.", effect: "Cubic and gyroid are strong in every direction; lightning only holds up the top."}
  - {key: infill_direction, prusa: fill_angle, type: number, unit: degrees, default: 45, min: 0, max: 360,
     help: "Angle of the infill lines.", effect: "Lines along the load carry it best."}
  - {key: infill_wall_overlap, prusa: infill_overlap, type: percent, unit: "%", default: "20%", min: 0, max: 60,
     help: "How far infill reaches into the walls.", effect: "More bonds better, and can bulge the wall."}
  - {key: minimum_sparse_infill_area, prusa: solid_infill_below_area, type: number, unit: mm², default: 15, min: 0, max: 500,
     help: "Smaller areas are filled solid.", effect: "More strengthens thin pins and posts."}
  - {key: infill_combination, prusa: infill_every_layers, type: switch, default: 0,
     choices: [{name: 0, prusa: 1}, {name: 1, prusa: 2}],
     help: "Print infill in thicker layers than the walls.", effect: "Saves time with thin layers."}
  - {key: bridge_flow, prusa: bridge_flow_ratio, type: number, unit: ratio, default: 0.95, min: 0.5, max: 1.5,
     help: "Flow on bridges.", effect: "A little less stretches the strand and lessens sag."}
  - {key: bridge_angle, prusa: bridge_angle, type: number, unit: degrees, default: 0, min: 0, max: 180,
     help: "Direction of bridge lines; 0 chooses for each bridge.", effect: "Set it where the chosen direction spans the long way."}
  - {key: thick_bridges, prusa: thick_bridges, type: switch, default: 0,
     help: "Bridge with round strands as thick as the nozzle.", effect: "Spans further and looks rougher."}
  - {key: outer_wall_speed, prusa: external_perimeter_speed, type: number, unit: mm/s, default: 45, min: 5, max: 1000,
     help: "Speed of the visible wall.", effect: "Slower gives less ringing and a more even surface."}
  - {key: inner_wall_speed, prusa: perimeter_speed, type: number, unit: mm/s, default: 80, min: 5, max: 1000,
     help: "Speed of the inner walls.", effect: "Faster saves time until the hotend's flow limits it."}
  - {key: small_perimeter_speed, prusa: small_perimeter_speed, type: number, unit: mm/s, default: 25, min: 5, max: 500,
     help: "Speed around small holes and posts.", effect: "Slower keeps them round."}
  - {key: sparse_infill_speed, prusa: infill_speed, type: number, unit: mm/s, default: 100, min: 5, max: 1000,
     help: "Speed of the infill.", effect: "Faster saves time; too fast leaves it thin and broken."}
  - {key: internal_solid_infill_speed, prusa: solid_infill_speed, type: number, unit: mm/s, default: 80, min: 5, max: 1000,
     help: "Speed of hidden solid layers.", effect: "Faster saves time on wide, flat parts."}
  - {key: top_surface_speed, prusa: top_solid_infill_speed, type: number, unit: mm/s, default: 50, min: 5, max: 1000,
     help: "Speed of top faces.", effect: "Slower gives a smoother top."}
  - {key: gap_infill_speed, prusa: gap_fill_speed, type: number, unit: mm/s, default: 40, min: 5, max: 1000,
     help: "Speed in narrow gaps between walls.", effect: "Slower shakes the printer less."}
  - {key: bridge_speed, prusa: bridge_speed, type: number, unit: mm/s, default: 30, min: 5, max: 300,
     help: "Speed across bridges.", effect: "Too slow sags; too fast snaps the strand."}
  - {key: initial_layer_speed, prusa: first_layer_speed, type: number, unit: mm/s, default: 25, min: 5, max: 300,
     help: "Speed of the first layer.", effect: "Slower gives better bed adhesion."}
  - {key: initial_layer_infill_speed, type: number, unit: mm/s, default: 40, min: 5, max: 300,
     help: "Speed of the first layer's fill.", effect: "Slower gives better bed adhesion on wide parts."}
  - {key: support_speed, prusa: support_material_speed, type: number, unit: mm/s, default: 60, min: 5, max: 1000,
     help: "Speed of supports.", effect: "Faster saves time, and may knock over tall ones."}
  - {key: support_interface_speed, prusa: support_material_interface_speed, type: number, unit: mm/s, default: 45, min: 5, max: 1000,
     help: "Speed of the support's top layers.", effect: "Slower gives a flatter surface to print on."}
  - {key: travel_speed, prusa: travel_speed, type: number, unit: mm/s, default: 150, min: 20, max: 1000,
     help: "Speed of moves that print nothing.", effect: "Faster leaves less time for oozing and stringing, and risks a layer shift."}
  - {key: default_acceleration, prusa: default_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 30000,
     help: "Acceleration where no other applies; 0 leaves all of them to the printer.", effect: "More saves time on small parts, and adds ringing and the risk of a layer shift."}
  - {key: outer_wall_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 30000,
     help: "Acceleration of the visible wall; 0 uses the default.", effect: "Less lessens ringing."}
  - {key: inner_wall_acceleration, prusa: perimeter_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 30000,
     help: "Acceleration of walls; 0 uses the default.", effect: "Less lessens ringing that shows through."}
  - {key: sparse_infill_acceleration, prusa: infill_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 30000,
     help: "Acceleration of infill; 0 uses the default.", effect: "More saves time where it does not show."}
  - {key: initial_layer_acceleration, prusa: first_layer_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 10000,
     help: "Acceleration of the first layer; 0 uses the default.", effect: "Less keeps corners from being dragged off the bed."}
  - {key: bridge_acceleration, prusa: bridge_acceleration, type: number, unit: mm/s², default: 0, min: 0, max: 30000,
     help: "Acceleration on bridges; 0 uses the default.", effect: "Less anchors the strand better."}
  - {key: enable_support, prusa: support_material, type: switch, default: 0,
     help: "Build supports under overhangs.", effect: "Makes steep overhangs printable, and costs time, filament and clean-up."}
  - {key: support_type, prusa: support_material_style, type: choice, default: "normal(auto)",
     choices: [{name: "normal(auto)", prusa: snug}, {name: "tree(auto)", prusa: organic}],
     help: "Kind of support. Trees need PrusaSlicer 2.6 or later.", effect: "Trees use less filament around curved shapes; normal ones hold flat ceilings better."}
  - {key: support_threshold_angle, prusa: support_material_threshold, type: integer, unit: degrees, default: 40, min: 1, max: 89,
     help: "Slopes flatter than this, from the horizontal, get support.", effect: "A larger angle gives more support."}
  - {key: support_on_build_plate_only, prusa: support_material_buildplate_only, type: switch, default: 0,
     help: "Start supports from the bed only.", effect: "Leaves no marks on upper faces, and some overhangs unsupported."}
  - {key: support_top_z_distance, prusa: support_material_contact_distance, type: number, unit: mm, default: 0.2, min: 0, max: 1,
     help: "Gap between a support and the part above it.", effect: "More comes off easily and leaves a rougher underside."}
  - {key: support_bottom_z_distance, prusa: support_material_bottom_contact_distance, type: number, unit: mm, default: 0.2, min: 0, max: 1,
     help: "Gap between a support and the part below it.", effect: "More leaves fewer marks and a looser support."}
  - {key: support_object_xy_distance, prusa: support_material_xy_spacing, type: number, unit: mm, default: 0.35, min: 0, max: 5,
     help: "Gap between supports and the part's sides.", effect: "More keeps walls clean and misses short overhangs."}
  - {key: support_base_pattern_spacing, prusa: support_material_spacing, type: number, unit: mm, default: 2.5, min: 0.5, max: 10,
     help: "Distance between support lines.", effect: "Wider uses less filament and holds less."}
  - {key: support_interface_top_layers, prusa: support_material_interface_layers, type: integer, unit: layers, default: 2, min: 0, max: 10,
     help: "Dense layers at the top of a support.", effect: "More give a smoother underside."}
  - {key: support_interface_spacing, prusa: support_material_interface_spacing, type: number, unit: mm, default: 0.3, min: 0, max: 3,
     help: "Gap between the lines of those dense layers.", effect: "Less is smoother and harder to remove."}
  - {key: support_angle, prusa: support_material_angle, type: number, unit: degrees, default: 0, min: 0, max: 359,
     help: "Direction of support lines.", effect: "Turn them to cross a narrow overhang."}
  - {key: bridge_no_support, prusa: dont_support_bridges, type: switch, default: 1,
     help: "Leave bridges unsupported.", effect: "Saves support; long bridges may sag."}
  - {key: raft_layers, prusa: raft_layers, type: integer, unit: layers, default: 0, min: 0, max: 10,
     help: "Layers of raft under the part.", effect: "Helps adhesion on a poor bed, and roughens the underside."}
  - {key: raft_contact_distance, prusa: raft_contact_distance, type: number, unit: mm, default: 0.1, min: 0, max: 1,
     help: "Gap between the raft and the part.", effect: "More peels off easily and holds less."}
  - {key: brim_type, prusa: brim_type, type: choice, default: outer_only,
     choices: [{name: no_brim, prusa: no_brim}, {name: outer_only, prusa: outer_only}, {name: inner_only, prusa: inner_only}, {name: outer_and_inner, prusa: outer_and_inner}, {name: auto_brim}],
     help: "Where a brim goes.", effect: "An outer brim holds corners down; an inner one holds the rims of holes."}
  - {key: brim_width, prusa: brim_width, type: number, unit: mm, default: 0, min: 0, max: 30,
     help: "Width of the brim around the first layer.", effect: "Wider gives more adhesion against warping and toppling, and more to trim."}
  - {key: brim_object_gap, prusa: brim_separation, type: number, unit: mm, default: 0.1, min: 0, max: 1,
     help: "Gap between the brim and the part.", effect: "More peels off cleanly and holds less."}
  - {key: skirt_loops, prusa: skirts, type: integer, unit: loops, default: 0, min: 0, max: 10,
     help: "Loops drawn around the parts before they start.", effect: "Primes the nozzle and shows whether the first layer sticks."}
  - {key: skirt_distance, prusa: skirt_distance, type: number, unit: mm, default: 3, min: 0, max: 20,
     help: "Distance from the skirt to the parts.", effect: "More takes room on the bed."}
  - {key: skirt_height, prusa: skirt_height, type: integer, unit: layers, default: 1, min: 1, max: 100,
     help: "Height of the skirt.", effect: "A tall one shields the base from drafts."}
  - {key: draft_shield, prusa: draft_shield, type: choice, default: disabled,
     choices: [{name: disabled, prusa: disabled}, {name: enabled, prusa: enabled}],
     help: "Raise the skirt to the part's full height.", effect: "Lessens warping on open printers, at much more filament."}

filament:
  - {key: nozzle_temperature, prusa: temperature, type: integer, unit: °C, default: 210, min: 150, max: 350, rule: guarded,
     help: "Nozzle (hotend) temperature after the first layer.", effect: "Hotter bonds layers better and flows faster, with more stringing and sag."}
  - {key: nozzle_temperature_initial_layer, prusa: first_layer_temperature, type: integer, unit: °C, default: 215, min: 150, max: 350, rule: guarded,
     help: "Nozzle temperature for the first layer.", effect: "Hotter gives better bed adhesion."}
  - {key: hot_plate_temp, prusa: bed_temperature, type: integer, unit: °C, default: 60, min: 0, max: 130, rule: guarded, also: textured_plate_temp,
     help: "Bed temperature after the first layer.", effect: "Hotter lessens warping; too hot softens the base into an elephant foot."}
  - {key: hot_plate_temp_initial_layer, prusa: first_layer_bed_temperature, type: integer, unit: °C, default: 60, min: 0, max: 130, rule: guarded, also: textured_plate_temp_initial_layer,
     help: "Bed temperature for the first layer.", effect: "Hotter gives better bed adhesion."}
  - {key: chamber_temperature, type: integer, unit: °C, default: 0, min: 0, max: 80, rule: guarded,
     help: "Chamber temperature; 0 is unheated.", effect: "Warmer lessens warping and cracking, and makes PLA jam."}
  - {key: filament_flow_ratio, prusa: extrusion_multiplier, type: number, unit: ratio, default: 1, min: 0.8, max: 1.2, rule: guarded, usual: [0.88, 1.1],
     help: "Multiplier on all extrusion.", effect: "Too much gives over-extrusion and rough tops; too little gives under-extrusion and gaps."}
  - {key: filament_max_volumetric_speed, prusa: filament_max_volumetric_speed, type: number, unit: mm³/s, default: 12, min: 0.5, max: 80, rule: guarded,
     help: "Most plastic melted in a second. It caps every speed.", effect: "Past what the hotend can melt, the extruder skips and layers bond poorly."}
  - {key: enable_pressure_advance, type: switch, default: 0,
     help: "Have the file set pressure advance.", effect: "Replaces the printer's own value for this print."}
  - {key: pressure_advance, type: number, unit: s, default: 0.02, min: 0, max: 1.5, rule: guarded, usual: [0, 0.2],
     help: "How far the extruder leads changes of speed.", effect: "Too little bulges corners; too much leaves gaps at them."}
  - {key: fan_min_speed, prusa: min_fan_speed, type: integer, unit: "%", default: 100, min: 0, max: 100,
     help: "Part cooling fan speed on slow layers.", effect: "More cooling sharpens detail and weakens the bond between layers."}
  - {key: fan_max_speed, prusa: max_fan_speed, type: integer, unit: "%", default: 100, min: 0, max: 100,
     help: "Part cooling fan speed on quick layers.", effect: "More keeps small layers from slumping, and makes ABS warp."}
  - {key: overhang_fan_speed, prusa: bridge_fan_speed, type: integer, unit: "%", default: 100, min: 0, max: 100,
     help: "Fan speed on bridges and overhangs.", effect: "More lessens sag."}
  - {key: close_fan_the_first_x_layers, prusa: disable_fan_first_layers, type: integer, unit: layers, default: 1, min: 0, max: 20,
     help: "Layers printed before the fan starts.", effect: "More help bed adhesion."}
  - {key: full_fan_speed_layer, prusa: full_fan_speed_layer, type: integer, unit: layer, default: 0, min: 0, max: 50,
     help: "Layer by which the fan has ramped up; 0 starts it at once.", effect: "A ramp spares the heaters a sudden chill."}
  - {key: reduce_fan_stop_start_freq, prusa: fan_always_on, type: switch, default: 1,
     help: "Keep the fan at its least speed or more.", effect: "Evens out cooling, and so gloss."}
  - {key: fan_cooling_layer_time, prusa: fan_below_layer_time, type: integer, unit: s, default: 60, min: 0, max: 1000,
     help: "Layers quicker than this get more fan.", effect: "More cools more of the print."}
  - {key: slow_down_for_layer_cooling, prusa: cooling, type: switch, default: 1,
     help: "Slow down on layers that would be too quick to cool.", effect: "Keeps tips and small parts in shape."}
  - {key: slow_down_layer_time, prusa: slowdown_below_layer_time, type: integer, unit: s, default: 8, min: 0, max: 120,
     help: "Least time for a layer.", effect: "More gives cleaner small features and takes longer."}
  - {key: slow_down_min_speed, prusa: min_print_speed, type: number, unit: mm/s, default: 15, min: 5, max: 100,
     help: "Slowest speed that cooling may force.", effect: "Too slow lets the nozzle melt what it has printed."}
  - {key: filament_density, prusa: filament_density, type: number, unit: g/cm³, default: 1.24, min: 0.3, max: 5,
     help: "Density of the filament.", effect: "Changes the estimated weight only."}
  - {key: filament_cost, prusa: filament_cost, type: number, unit: per kg, default: 20, min: 0, max: 1000000,
     help: "Price of a kilogram, in your currency.", effect: "Changes the estimated cost only."}
  - {key: filament_diameter, prusa: filament_diameter, type: number, unit: mm, default: 1.75, min: 1, max: 3.5, rule: read,
     help: "Diameter of the filament.", effect: "A wrong value scales all extrusion."}

machine:
  - {key: retraction_length, prusa: retract_length, type: number, unit: mm, default: 0.8, min: 0, max: 10, rule: guarded, usual: [0, 6.5],
     help: "Filament pulled back before a travel move.", effect: "More lessens stringing; too much causes clogs. Direct drives take about 1 mm, Bowden tubes 3 to 6."}
  - {key: retraction_speed, prusa: retract_speed, type: number, unit: mm/s, default: 35, min: 5, max: 120, rule: guarded, usual: [10, 70],
     help: "Speed of pulling back.", effect: "Faster lessens stringing until the gear grinds the filament."}
  - {key: deretraction_speed, prusa: deretract_speed, type: number, unit: mm/s, default: 0, min: 0, max: 120, rule: guarded, usual: [0, 70],
     help: "Speed of pushing back in; 0 uses the retraction speed.", effect: "Slower lessens blobs where a line starts."}
  - {key: retraction_minimum_travel, prusa: retract_before_travel, type: number, unit: mm, default: 1.5, min: 0, max: 20,
     help: "Shorter moves do not retract.", effect: "Less catches more strings and wears the filament."}
  - {key: retract_when_changing_layer, prusa: retract_layer_change, type: switch, default: 1,
     help: "Retract between layers.", effect: "Lessens blobs at the seam."}
  - {key: z_hop, prusa: retract_lift, type: number, unit: mm, default: 0.2, min: 0, max: 2,
     help: "Nozzle lift during travel.", effect: "Avoids knocking parts over, and adds fine strings."}
  - {key: wipe, prusa: wipe, type: switch, default: 1,
     help: "Move along the last line while retracting.", effect: "Lessens oozing and zits at the seam."}
  - {key: nozzle_diameter, prusa: nozzle_diameter, type: number, unit: mm, default: 0.4, min: 0.1, max: 2, rule: read,
     help: "Bore of the nozzle. Choose another machine profile to change it.", effect: "Sets the range of layer heights and line widths."}
  - {key: printable_height, prusa: max_print_height, type: number, unit: mm, default: 250, min: 1, max: 5000, rule: read,
     help: "Height of the build volume.", effect: "Taller models are refused."}

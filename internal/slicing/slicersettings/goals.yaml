# `to` sets a value, `nozzles` sets a multiple of the nozzle diameter, and `at_least` sets a lower bound.
strength:
  - {key: wall_loops, at_least: 4, why: Walls carry most of a bending load.}
  - {key: sparse_infill_density, at_least: 35, why: Denser infill keeps the walls from buckling.}
  - {key: sparse_infill_pattern, to: gyroid, why: Gyroid is about as strong in every direction.}
  - {key: bottom_shell_layers, at_least: 5, why: A thicker skin matches the thicker walls.}
  - {key: top_shell_layers, at_least: 6, why: A thicker skin matches the thicker walls.}
speed:
  - {key: layer_height, nozzles: 0.7, why: Fewer layers save the most time.}
  - {key: sparse_infill_density, to: 10, why: Less infill is less to print.}
  - {key: top_shell_layers, to: 4, why: Thick layers reach the same skin thickness sooner.}
  - {key: bottom_shell_layers, to: 3, why: Thick layers reach the same skin thickness sooner.}
quality:
  - {key: layer_height, nozzles: 0.3, why: Thin layers smooth slopes and curves.}
  - {key: top_shell_layers, at_least: 7, why: Thin layers need more of them to close the top.}
  - {key: bottom_shell_layers, at_least: 6, why: Thin layers need more of them for the same base.}
  - {key: outer_wall_speed, to: 35, why: A slow outer wall rings less.}
economy:
  - {key: sparse_infill_pattern, to: lightning, why: Lightning infill grows only where the top needs holding up.}
  - {key: wall_loops, to: 2, why: Two walls are the fewest that hide the infill.}
  - {key: skirt_loops, to: 0, why: A skirt is waste.}
adhesion:
  - {key: brim_type, to: outer_only, why: A brim holds the corners down.}
  - {key: brim_width, at_least: 6, why: A brim holds the corners down.}
  - {key: initial_layer_speed, to: 15, why: A slow first layer has time to bond to the bed.}
  - {key: close_fan_the_first_x_layers, at_least: 3, why: Early cooling shrinks the base and lifts it.}
watertight:
  - {key: wall_loops, at_least: 4, why: Each wall covers the pinholes of the last.}
  - {key: seam_position, to: random, why: Seams in one line make a channel.}
  - {key: bottom_shell_layers, at_least: 6, why: More solid layers seal the floor.}
  - {key: outer_wall_line_width, nozzles: 1.25, why: Wide lines press into each other and close gaps.}
accuracy:
  - {key: wall_sequence, to: outer wall/inner wall, why: The outer wall is placed before inner ones can push it out.}
  - {key: outer_wall_speed, to: 35, why: A slow outer wall overshoots less at corners.}
  - {key: elefant_foot_compensation, at_least: 0.15, why: The squashed first layer would otherwise spoil a fit.}
overhangs:
  - {key: enable_support, to: 1, why: Slopes flatter than the threshold cannot hold themselves up.}
  - {key: layer_height, nozzles: 0.4, why: Each thinner layer steps out less far.}
  - {key: wall_sequence, to: inner wall/outer wall, why: The outer wall then has a neighbor to cling to.}

# volume_mm is as the maker's slicer has it; the X1, X1E, P1P and H2D Pro are taken to match their siblings.
# Without it, the bed comes from the installed slicer's profile, or from what a Klipper printer reports.
- {name: Bambu Lab X1 Carbon, aliases: [X1C, X1, X1E], kind: bambu, frame: enclosed, volume_mm: [256, 256, 250], excluded_mm: [18, 28],
   sources: [bambu, bambu-beds], summary: "An enclosed CoreXY printer. The front left corner of its bed is kept free for the filament cutter."}
- {name: Bambu Lab P1S, kind: bambu, frame: enclosed, volume_mm: [256, 256, 250], excluded_mm: [18, 28],
   sources: [bambu, bambu-beds], summary: "An enclosed CoreXY printer with an unheated chamber. Its small controller makes uploads and the camera slow."}
- {name: Bambu Lab P1P, kind: bambu, frame: open, volume_mm: [256, 256, 250], excluded_mm: [18, 28],
   sources: [bambu, bambu-beds], summary: "The P1S without panels, so it does not suit materials that need an enclosure."}
- {name: Bambu Lab A1, kind: bambu, frame: open, volume_mm: [256, 256, 256],
   sources: [bambu, bambu-beds], summary: "An open printer whose bed moves in Y, so tall, narrow parts want a brim."}
- {name: Bambu Lab A1 mini, kind: bambu, frame: open, volume_mm: [180, 180, 180],
   sources: [bambu, bambu-beds], summary: "A small open printer with a bed that reaches 80 °C, for PLA, PETG and TPU."}
- {name: Bambu Lab H2D, aliases: [H2D Pro], kind: bambu, frame: enclosed, volume_mm: [325, 320, 320],
   sources: [bambu, bambu-beds], summary: "Two nozzles and a heated chamber. The bed is 350 mm wide, and each nozzle reaches 325 mm of it."}
- {name: Bambu Lab P2S, kind: bambu, frame: enclosed, sources: [bambu, compatibility], summary: "An enclosed printer with one nozzle. Its camera needs ffmpeg."}
- {name: Bambu Lab H2S, kind: bambu, frame: enclosed, sources: [bambu, compatibility], summary: "A large enclosed printer with one nozzle. Its camera needs ffmpeg."}
- {name: Bambu Lab H2C, kind: bambu, frame: enclosed, sources: [bambu, compatibility], summary: "It has a rack of hotends, and printherd watches its prints but starts none. Its camera needs ffmpeg."}
- {name: Bambu Lab X2D, kind: bambu, sources: [bambu, compatibility], summary: "A printer with two nozzles. Its camera needs ffmpeg."}
- {name: Bambu Lab A2L, kind: bambu, sources: [bambu, compatibility], summary: "It has the small controller of the A1, and a bed limited to 80 °C."}
- {name: Klipper, aliases: [Moonraker, Voron, Qidi, Sovol], kind: moonraker, sources: [moonraker],
   summary: "Any printer with Klipper and Moonraker. It reports its own build volume and heater limits, but not its model or filament."}
- {name: Creality K1, aliases: [K1, K1 Max, K1C, K2], kind: moonraker, sources: [moonraker, compatibility],
   summary: "It runs Creality's fork of Klipper, which reports its layers in fields of its own."}
- {name: Elegoo Neptune 4, aliases: [Neptune 4], kind: moonraker, frame: open, sources: [moonraker, compatibility],
   summary: "An open printer with an older Klipper that reports no layers."}
- {name: Snapmaker U1, aliases: [U1], kind: moonraker, sources: [moonraker, compatibility],
   summary: "A tool changer that reports the filament in each of its heads."}
- {name: Anycubic Kobra, aliases: [Kobra, Rinkhals], kind: moonraker, sources: [moonraker, compatibility],
   summary: "It is reached through the Rinkhals firmware, which adds Moonraker."}

package sim

// Real reports consist mostly of constant keys that no connector reads. They are included so that a simulated report
// costs as much to parse as a real one.

const trayFields = `"remain":80,"state":11,"k":0.02,"n":1,"cali_idx":-1,"ctype":0,"total_len":330000,` +
	`"tag_uid":"0000000000000000","tray_id_name":"","tray_info_idx":"GFL99","tray_sub_brands":"",` +
	`"tray_weight":"1000","tray_diameter":"1.75","drying_temp":"55","drying_time":"8","bed_temp_type":"0",` +
	`"bed_temp":"0","nozzle_temp_max":"240","nozzle_temp_min":"190","xcam_info":"000000000000000000000000",` +
	`"tray_uuid":"00000000000000000000000000000000"`

const constantFields = `"upgrade_state":{"sequence_id":0,"progress":"","status":"IDLE","consistency_request":false,` +
	`"dis_state":0,"err_code":0,"force_upgrade":false,"message":"","module":"","new_version_state":2,"new_ver_list":[]},` +
	`"ipcam":{"ipcam_dev":"1","ipcam_record":"disable","timelapse":"disable","resolution":"1080p","rtsp_url":"disable","mode_bits":3},` +
	`"upload":{"status":"idle","progress":0,"message":""},"net":{"conf":0,"info":[{"ip":16777343,"mask":255}]},` +
	`"mc_print_stage":"1","heatbreak_fan_speed":"15","big_fan1_speed":"0","big_fan2_speed":"0","ams_status":0,` +
	`"ams_rfid_status":0,"hw_switch_state":1,"lifecycle":"product","wifi_signal":"-48dBm",` +
	`"gcode_file_prepare_percent":"100","queue_number":0,"queue_total":0,"queue_est":0,"queue_sts":0,` +
	`"project_id":"0","profile_id":"0","stg":[2,14,1],"print_type":"local","mc_print_line_number":"0",` +
	`"mc_print_sub_stage":0,"sdcard":true,"force_upgrade":false,"filam_bak":[],"fan_gear":0,` +
	`"nozzle_type":"hardened_steel","cali_version":0,"online":{"ahb":false,"rfid":false,"version":7},` +
	`"lights_report":[{"node":"chamber_light","mode":"on"}],`

const airductPart = `{"func":0,"id":16,"range":6553600,"state":0,"tar_state":0}`

const jobStage = `{"clock_in":false,"color":["",""],"diameter":[0.4,0.4],"est_time":0,"heigh":0.0,"idx":0,"platform":"",` +
	`"print_then":false,"proc_list":[],"tool":["HS01","HS01"],"type":2}`

const largeControllerFields = `"xcam":{"allow_skip_parts":true,"buildplate_marker_detector":true,"first_layer_inspector":true,` +
	`"halt_print_sensitivity":"medium","print_halt":true,"printing_monitor":true,"spaghetti_detector":true},"xcam_status":"0",` +
	`"2D":{"bs":{"bi":[],"total_time":0},"cond":0,"cur_stage":{"clock_in_time":0,"idx":0,"left_time":0,"process":0,"state":0},` +
	`"first_confirm":false,"makeable":false,"material":{"cur_id_list":[],"state":0,"tar_id":"","tar_name":""}},` +
	`"care":[{"id":"lr","info":"0"},{"id":"fa","info":"0"},{"id":"ls","info":"0"},{"id":"cr","info":"0"},{"id":"ld","info":"0"}],` +
	`"airduct":{"modeCur":0,"modeList":[{"ctrl":[16,32,48],"modeId":0,"off":[96]},{"ctrl":[16],"modeId":1,"off":[32,48]}],` +
	`"parts":[` + airductPart + `,` + airductPart + `,` + airductPart + `,` + airductPart + `]},` +
	`"job":{"cur_stage":{"idx":0,"state":2},"stage":[` + jobStage + `,` + jobStage + `,` + jobStage + `,` +
	jobStage + `,` +
	jobStage + `,` + jobStage + `,` + jobStage + `,` + jobStage + `]},` +
	`"ap_err":0,"aux":"0","aux_part_fan":true,"batch_id":0,"canvas_id":0,"cfg":"0","design_id":"","err":"0","job_attr":0,` +
	`"job_id":"0","maintain":3,"mapping":[0],"mc_action":0,"mc_err":0,"mc_print_error_code":"0","mc_stage":2,"model_id":"",` +
	`"plate_cnt":1,"plate_id":1,"plate_idx":1,"prepare_per":100,"print_gcode_action":0,"print_real_action":0,"queue":0,` +
	`"stat":"0","state":0,"ver":"20000",`

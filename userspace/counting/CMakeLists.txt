add_part(counting PUBLIC addrtop_capture)

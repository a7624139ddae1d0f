target_link_options(cuda_hopper_test PRIVATE -Wl,--wrap=pb_hopper_list_tilings)

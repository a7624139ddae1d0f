target_link_options(select_select_test PRIVATE -Wl,--wrap=pb_generate_variants)

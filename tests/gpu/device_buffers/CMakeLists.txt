# The library that `pytest --gpu` preloads.
set(header ${generated_standard}/include/mpi.h)
add_custom_command(OUTPUT wrappers.c DEPENDS write_wrappers.py ${header}
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_wrappers.py ${header} wrappers.c)
add_library(gpu_device_buffers MODULE device_buffers.c wrappers.c)
set_target_properties(gpu_device_buffers PROPERTIES PREFIX "" OUTPUT_NAME device_buffers C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/gpu)
target_include_directories(gpu_device_buffers PRIVATE . ../../support ${PROJECT_BINARY_DIR}/include)
target_compile_options(gpu_device_buffers PRIVATE -O1)
target_link_libraries(gpu_device_buffers PRIVATE mpi_abi ${CMAKE_DL_LIBS} -pthread)
add_dependencies(gpu_device_buffers gpu-stand-in)

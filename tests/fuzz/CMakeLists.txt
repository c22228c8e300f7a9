# Each NAME.fuzz.c is a libFuzzer target, whose opening comment lists the files under test after "sources:".
# Without libFuzzer it is only compiled, so that it keeps up with the code.
file(GLOB fuzzers CONFIGURE_DEPENDS *.fuzz.c)
add_custom_target(fuzzers)
foreach(fuzzer ${fuzzers})
    get_filename_component(name ${fuzzer} NAME_WE)
    if(DUNLIN_SANITIZE MATCHES fuzzer-no-link)
        listed_sources(${fuzzer} sources)
        add_executable(fuzz_${name} ${fuzzer} ${sources})
        set_target_properties(fuzz_${name} PROPERTIES
            OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(fuzz_${name} OBJECT ${fuzzer})
    endif()
    target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools)
    target_link_libraries(fuzz_${name} PRIVATE dunlin_base)
    add_dependencies(fuzzers fuzz_${name})
endforeach()

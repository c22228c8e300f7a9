# Runs the generator at configure time, and again whenever the table or the generator changes.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
file(GLOB_RECURSE api_files CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/api/*.api ${PROJECT_SOURCE_DIR}/api/*.txt ${PROJECT_SOURCE_DIR}/api/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_files})

# Sets generated_ABI to the ABI's folder, bindings_ABI to its C library's sources there, and include_ABI to the
# folder of an install that has its headers.
function(generate abi folder include)
    execute_process(COMMAND ${Python3_EXECUTABLE} -B -m generator ${abi} ${folder}
        WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/api RESULT_VARIABLE status)
    if(status)
        message(FATAL_ERROR "The API table could not be turned into bindings.")
    endif()
    list(FILTER api_files INCLUDE REGEX "/functions/[^/]*$")
    list(TRANSFORM api_files REPLACE "^.*/([^/]*)\\.api$" "${folder}/bindings/\\1.c")
    set(generated_${abi} ${folder} PARENT_SCOPE)
    set(include_${abi} ${include} PARENT_SCOPE)
    set(bindings_${abi} ${folder}/api/handles.c ${api_files} PARENT_SCOPE)

    configure_file(src/fault/mpi-ext.h ${folder}/include/mpi-ext.h COPYONLY)
    foreach(header mpi.h mpif.h mpi-ext.h)
        configure_file(${folder}/include/${header} ${PROJECT_BINARY_DIR}/${include}/${header} COPYONLY)
        install(FILES ${PROJECT_BINARY_DIR}/${include}/${header} DESTINATION ${include})
    endforeach()
endfunction()

generate(standard ${PROJECT_BINARY_DIR}/generated include)
if(DUNLIN_DROP_INS)
    generate(mpich ${PROJECT_BINARY_DIR}/generated-mpich include/dunlin/mpich)
    generate(openmpi ${PROJECT_BINARY_DIR}/generated-openmpi include/dunlin/openmpi)
endif()

# The same core with MPICH's and Open MPI's ABIs, each in a folder of its own, where no loader looks by default.

# The lint reads each source once, as the standard ABI compiles it.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

function(add_drop_in abi version fortran_name)
    add_headers(${abi}_headers ${abi})
    add_mpi_library(${abi}_c lib/dunlin/${abi} mpi ${version}
        ${base_sources} ${core_sources} fortran/sentinels.c ${bindings_${abi}})
    target_link_libraries(${abi}_c PRIVATE ${abi}_headers ${CMAKE_DL_LIBS})
    add_fortran_library(${abi}_fortran ${abi} lib/dunlin/${abi} ${fortran_name} ${version} ${abi}_c ${abi}_headers)
endfunction()

# An empty library that stands for another under a second soname, so that a process never has two cores.
function(add_other_name abi name version target)
    set(empty ${PROJECT_BINARY_DIR}/generated-${abi}/empty.c)
    file(CONFIGURE OUTPUT ${empty} CONTENT "typedef int nothing;\n")
    add_mpi_library(${abi}_${name} lib/dunlin/${abi} ${name} ${version} ${empty})
    depend_on_neighbor(${abi}_${name} ${target})
endfunction()

add_drop_in(mpich 12 mpifort)
add_other_name(mpich mpich 12 mpich_c)
add_other_name(mpich mpichfort 12 mpich_fortran)
add_other_name(mpich mpicxx 12 mpich_c)
add_other_name(mpich mpichcxx 12 mpich_c)

add_drop_in(openmpi 40 mpi_mpifh)
set(exports ${CMAKE_CURRENT_LIST_DIR}/openmpi.map)
set_target_properties(openmpi_c PROPERTIES LINK_DEPENDS ${exports})
target_link_options(openmpi_c PRIVATE LINKER:--version-script=${exports})
add_other_name(openmpi mpi_usempi_ignore_tkr 40 openmpi_fortran)
add_other_name(openmpi mpi_usempif08 40 openmpi_fortran)

add_mpi_library(openmpi_cxx lib/dunlin/openmpi mpi_cxx 40 abi/legacy/cxx.c)
target_link_libraries(openmpi_cxx PRIVATE openmpi_headers)
depend_on_neighbor(openmpi_cxx openmpi_c)

# Open MPI 4 has the persistent collectives as extensions.
foreach(name Allgather Allgatherv Allreduce Alltoall Alltoallv Alltoallw Barrier Bcast Exscan Gather Gatherv
        Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw
        Reduce Reduce_scatter Reduce_scatter_block Scan Scatter Scatterv)
    target_link_options(openmpi_c PRIVATE
        LINKER:--defsym=MPIX_${name}_init=PMPI_${name}_init,--defsym=PMPIX_${name}_init=PMPI_${name}_init)
endforeach()

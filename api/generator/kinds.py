"""The kinds of parameter: for each, its C type and the check that it implies."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    plain: str
    """The C type."""
    large: str = ""
    """The C type in the _c form, if it differs. The core then works in int64_t."""
    check: str = ""
    """The function that checks an input, given its value and name."""
    needs_comm: bool = False
    """The check also takes the call's communicator."""
    narrow: str = "narrow_or_fail"
    """How a result reaches an int that may be too small for it."""


@dataclass(frozen=True)
class Handle:
    c_type: str
    error_class: str
    noun: str
    prefix: str
    """Starts the names of the indices of its predefined objects."""
    has_errhandler: bool = False

    @property
    def namespace(self) -> str:
        """MPI, or MPIX for an extension."""
        return self.c_type.partition("_")[0]

    @property
    def stem(self) -> str:
        """Starts the names of its functions."""
        return self.c_type.replace("Datatype", "Type")


HANDLES = {
    "comm": Handle("MPI_Comm", "MPI_ERR_COMM", "communicator", "COMM", has_errhandler=True),
    "datatype": Handle("MPI_Datatype", "MPI_ERR_TYPE", "datatype", "DATATYPE"),
    "errhandler": Handle("MPI_Errhandler", "MPI_ERR_ERRHANDLER", "error handler", "ERRHANDLER"),
    "file": Handle("MPI_File", "MPI_ERR_FILE", "file", "FILE", has_errhandler=True),
    "group": Handle("MPI_Group", "MPI_ERR_GROUP", "group", "GROUP"),
    "info": Handle("MPI_Info", "MPI_ERR_INFO", "info object", "INFO"),
    "message": Handle("MPI_Message", "MPI_ERR_REQUEST", "message", "MESSAGE"),
    "op": Handle("MPI_Op", "MPI_ERR_OP", "operation", "OP"),
    "request": Handle("MPI_Request", "MPI_ERR_REQUEST", "request", "REQUEST"),
    "session": Handle("MPI_Session", "MPI_ERR_SESSION", "session", "SESSION", has_errhandler=True),
    "win": Handle("MPI_Win", "MPI_ERR_WIN", "window", "WIN", has_errhandler=True),
    "gpu_stream": Handle("MPIX_Stream", "MPI_ERR_ARG", "stream", "STREAM"),
}

STANDARD_HANDLES = [handle for handle in HANDLES.values() if handle.namespace == "MPI"]
"""Only these exist in Fortran."""

KINDS = {
    "int": Kind("int"),
    "logical": Kind("int"),
    "index": Kind("int"),  # counts from one in Fortran
    "natural": Kind("int", check="check_natural"),
    "positive": Kind("int", check="check_positive"),
    "length": Kind("int", check="check_count"),
    "tag": Kind("int", check="check_tag"),
    "any_tag": Kind("int", check="check_any_tag"),
    "dest": Kind("int", check="check_dest", needs_comm=True),
    "source": Kind("int", check="check_source", needs_comm=True),
    "root": Kind("int", check="check_root", needs_comm=True),
    "aint": Kind("MPI_Aint"),
    "old_aint": Kind("MPI_Aint"),  # a default integer in Fortran
    "size": Kind("MPI_Aint", check="check_size"),
    "offset": Kind("MPI_Offset"),
    "wide": Kind("MPI_Count"),
    "wide_count": Kind("MPI_Count", check="check_count"),
    "count": Kind("int", "MPI_Count", check="check_count", narrow="narrow_or_undefined"),
    "number": Kind("int", "MPI_Count"),
    "displacement": Kind("int", "MPI_Aint"),
    "extent": Kind("MPI_Aint", "MPI_Count"),
    "range": Kind("int"),  # first, last and stride
    # The remaining kinds are pointers whatever their direction.
    "string": Kind("char *", check="check_pointer"),
    "choice": Kind("void *"),  # memory of any type, which the core checks
    "pointer": Kind("void *"),  # opaque to MPI; as an output, where to store one
    "attribute": Kind("void *"),
    "buffer": Kind("void *"),
    "blocks": Kind("void *"),
    "weights": Kind("int *"),  # an array or a sentinel such as MPI_UNWEIGHTED
    "status": Kind("MPI_Status *"),
    "argv": Kind("char **"),
    "argvs": Kind("char ***"),
}

POINTER_KINDS = {name for name, kind in KINDS.items() if kind.plain.endswith("*")}
READ_ONLY_KINDS = {"string", "choice", "buffer", "blocks", "status", "weights"}

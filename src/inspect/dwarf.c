#include "inspect/dwarf.h"

#include <string.h>

/* The numbers are those of DWARF 5, chapter 7. */
enum { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONST_ADD_PC = 8, FIXED_ADVANCE_PC };
enum { END_SEQUENCE = 1, SET_ADDRESS };
enum { CONTENT_PATH = 1 };
enum {
    FORM_DATA2 = 0x05,
    FORM_DATA4,
    FORM_DATA8,
    FORM_STRING,
    FORM_BLOCK,
    FORM_DATA1 = 0x0b,
    FORM_STRP = 0x0e,
    FORM_UDATA,
    FORM_DATA16 = 0x1e,
    FORM_LINE_STRP,
};

/* The line table of one compilation. */
struct unit {
    const struct dwarf *dwarf;
    int version;
    int offset_size;
    uint64_t instruction_size;
    int line_base;
    int line_range;
    int opcode_base;
    struct reader operand_counts;
    struct reader names; /* the folders, and then the files */
    struct reader program;
};

struct row {
    uint64_t address;
    uint64_t file;
    uint64_t line;
};

const char *string_at(struct reader table, uint64_t offset)
{
    bool is_whole = offset < table.left && memchr(table.next + offset, '\0', table.left - offset);
    return is_whole ? (const char *)table.next + offset : NULL;
}

static uint64_t get_fixed(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    get_raw(reader, &value, size < sizeof value ? size : sizeof value);
    return value;
}

static uint64_t get_leb128(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = get_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value | ~UINT64_C(0x7f) << shift : value;
    }
    return value;
}

static const char *get_string(struct reader *reader)
{
    const char *text = string_at(*reader, 0);
    get_part(reader, text ? strlen(text) + 1 : SIZE_MAX);
    return reader->failed ? "" : text;
}

/* Steps over a field, and returns it if it is a text. */
static const char *get_field(const struct unit *unit, struct reader *reader, uint64_t form)
{
    static const uint8_t sizes[] = {
        [FORM_DATA1] = 1, [FORM_DATA2] = 2, [FORM_DATA4] = 4, [FORM_DATA8] = 8, [FORM_DATA16] = 16};
    if (form == FORM_STRING)
        return get_string(reader);
    if (form == FORM_STRP || form == FORM_LINE_STRP)
        return string_at(form == FORM_STRP ? unit->dwarf->strings : unit->dwarf->line_strings,
                         get_fixed(reader, unit->offset_size));
    if (form == FORM_UDATA)
        get_leb128(reader, false);
    else if (form == FORM_BLOCK)
        get_part(reader, get_leb128(reader, false));
    else
        get_part(reader, form < LENGTH_OF(sizes) && sizes[form] ? sizes[form] : SIZE_MAX);
    return NULL;
}

/* Steps over one of version 5's tables, and returns the path of one entry. */
static const char *get_table(const struct unit *unit, struct reader *reader, uint64_t wanted)
{
    uint64_t field_count = get_fixed(reader, 1);
    struct reader formats = *reader;
    for (uint64_t number = 0; number < 2 * field_count; number++)
        get_leb128(reader, false);
    const char *path = NULL;
    uint64_t count = get_leb128(reader, false);
    for (uint64_t entry = 0; entry < count && field_count > 0 && !reader->failed; entry++) {
        struct reader format = formats;
        for (uint64_t field = 0; field < field_count; field++) {
            uint64_t content = get_leb128(&format, false);
            const char *text = get_field(unit, reader, get_leb128(&format, false));
            if (entry == wanted && content == CONTENT_PATH)
                path = text;
        }
    }
    return path;
}

static const char *file_name(const struct unit *unit, uint64_t wanted)
{
    struct reader names = unit->names;
    if (unit->version >= 5) {
        get_table(unit, &names, 0); /* the folders */
        return get_table(unit, &names, wanted);
    }
    while (*get_string(&names))
        continue;
    for (uint64_t file = 1;; file++) {
        const char *name = get_string(&names);
        if (!*name || file == wanted)
            return *name ? name : NULL;
        for (int number = 0; number < 3; number++) /* its folder, time and length */
            get_leb128(&names, false);
    }
}

static bool get_unit(struct reader *section, struct unit *unit)
{
    uint64_t length = get_fixed(section, 4);
    unit->offset_size = length == UINT32_MAX ? 8 : 4;
    unit->program = get_part(section, length == UINT32_MAX ? get_fixed(section, 8) : length);
    unit->version = (int)get_fixed(&unit->program, 2);
    get_part(&unit->program, unit->version >= 5 ? 2 : 0); /* the sizes of an address and a selector */
    struct reader header = get_part(&unit->program, get_fixed(&unit->program, unit->offset_size));
    unit->instruction_size = get_fixed(&header, 1);
    get_part(&header, unit->version >= 4 ? 2 : 1); /* operations in an instruction, and is_stmt */
    unit->line_base = (int)(get_fixed(&header, 1) ^ 0x80) - 0x80; /* a signed byte */
    unit->line_range = (int)get_fixed(&header, 1);
    unit->opcode_base = (int)get_fixed(&header, 1);
    unit->operand_counts = get_part(&header, (size_t)unit->opcode_base - 1);
    unit->names = header;
    return !header.failed && unit->version >= 2 && unit->version <= 5 && unit->line_range > 0;
}

static void advance(const struct unit *unit, struct row *row, int opcode)
{
    row->address += (opcode - unit->opcode_base) / unit->line_range * unit->instruction_size;
}

enum effect { GOES_ON, ADDS_ROW, ENDS_SEQUENCE };

static enum effect run_extended(struct reader *program, struct row *row)
{
    struct reader operands = get_part(program, get_leb128(program, false));
    uint64_t opcode = get_fixed(&operands, 1);
    if (opcode == SET_ADDRESS)
        row->address = get_fixed(&operands, operands.left);
    return opcode == END_SEQUENCE ? ENDS_SEQUENCE : GOES_ON;
}

static enum effect run_instruction(struct unit *unit, struct row *row)
{
    struct reader *program = &unit->program;
    int opcode = (int)get_fixed(program, 1);
    if (opcode >= unit->opcode_base) {
        advance(unit, row, opcode);
        row->line += unit->line_base + (opcode - unit->opcode_base) % unit->line_range;
        return ADDS_ROW;
    }
    if (opcode == EXTENDED)
        return run_extended(program, row);
    if (opcode == ADVANCE_PC)
        row->address += get_leb128(program, false) * unit->instruction_size;
    else if (opcode == ADVANCE_LINE)
        row->line += get_leb128(program, true);
    else if (opcode == SET_FILE)
        row->file = get_leb128(program, false);
    else if (opcode == CONST_ADD_PC)
        advance(unit, row, UINT8_MAX);
    else if (opcode == FIXED_ADVANCE_PC)
        row->address += get_fixed(program, 2);
    else
        for (int operand = 0; operand < unit->operand_counts.next[opcode - 1]; operand++)
            get_leb128(program, false);
    return opcode == COPY ? ADDS_ROW : GOES_ON;
}

/* Runs one sequence. One that starts at zero is of code that the linker left out. */
static bool search_sequence(struct unit *unit, uint64_t address, struct row *found)
{
    struct row row = {.file = 1, .line = 1};
    uint64_t start = UINT64_MAX;
    for (enum effect effect = GOES_ON;
         effect != ENDS_SEQUENCE && unit->program.left > 0 && !unit->program.failed;) {
        effect = run_instruction(unit, &row);
        if (effect == GOES_ON)
            continue;
        if (start == UINT64_MAX)
            start = row.address;
        if (row.address <= address)
            *found = row;
        else if (start > 0 && start <= address)
            return true;
    }
    return false;
}

struct source_line dwarf_find_line(const struct dwarf *dwarf, uint64_t address)
{
    for (struct reader section = dwarf->lines; section.left > 0 && !section.failed;) {
        struct unit unit = {.dwarf = dwarf};
        struct row row = {0};
        if (!get_unit(&section, &unit))
            continue;
        while (unit.program.left > 0 && !unit.program.failed)
            if (search_sequence(&unit, address, &row) && row.line > 0)
                return (struct source_line){file_name(&unit, row.file), (int64_t)row.line};
    }
    return (struct source_line){0};
}

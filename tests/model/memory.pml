/* Weakly ordered memory. A model defines CPUS, WORDS and LOADS(cpu, word), which says whether the CPU ever
 * loads the word, and includes this before it declares any process.
 *
 * Each CPU works on its own copy of every word. Its stores reach memory late and in any order, and those of
 * others reach its copy late and in any order. So stores pass stores, and loads pass both stores and loads. A
 * store may also pass a plain load, so it is an error to overwrite a word while that load is unfinished.
 *
 * Two things are stronger than on aarch64: no store passes those before an earlier release, and an atomic
 * read-modify-write is a full fence.
 */
byte memory[WORDS];
byte copies[CPUS * WORDS];
bit is_buffered[CPUS * WORDS];
byte buffered_count[CPUS];
byte loader[WORDS]; /* one more than the CPU whose plain load is unfinished */
hidden byte each;

#define load(cpu, word) copies[(cpu) * WORDS + (word)]
#define is_drained(cpu) (buffered_count[cpu] == 0)
#define is_stale(cpu, word) \
    (LOADS(cpu, word) && !is_buffered[(cpu) * WORDS + (word)] && load(cpu, word) != memory[word])

active [CPUS * WORDS] proctype carrier()
{
end:
    do
    :: d_step {
           is_buffered[_pid];
           assert(loader[_pid % WORDS] == 0);
           memory[_pid % WORDS] = copies[_pid];
           is_buffered[_pid] = false;
           buffered_count[_pid / WORDS]--
       }
    :: d_step { is_stale(_pid / WORDS, _pid % WORDS); copies[_pid] = memory[_pid % WORDS] }
    od
}

inline store(cpu, word, value)
{
    d_step {
        !is_buffered[cpu * WORDS + word];
        load(cpu, word) = value;
        is_buffered[cpu * WORDS + word] = true;
        buffered_count[cpu]++
    }
}

inline load_plain(cpu, word, result)
{
    d_step { result = load(cpu, word); loader[word] = cpu + 1 }
}

/* After a load, makes it an acquire. */
inline acquire(cpu)
{
    d_step {
        for (each : 0 .. WORDS - 1) {
            if
            :: is_stale(cpu, each) -> load(cpu, each) = memory[each]
            :: else
            fi
        }
        skip
    }
}

/* Before a store, makes it a release. */
inline release(cpu)
{
    d_step {
        is_drained(cpu);
        for (each : 0 .. WORDS - 1) {
            loader[each] = (loader[each] == cpu + 1 -> 0 : loader[each])
        }
        skip
    }
}

inline full_fence(cpu)
{
    atomic { release(cpu); acquire(cpu) }
}

inline exchange(cpu, word, value, old)
{
    atomic { release(cpu); old = memory[word]; memory[word] = value; acquire(cpu) }
}

inline fetch_or(cpu, word, bits)
{
    atomic { release(cpu); memory[word] = memory[word] | bits; acquire(cpu) }
}

#include "mpiexec/placement/mapping.h"

#include "base/assert.h"

/* A site, while ranks are dealt out. */
struct hand {
    int turn;
    int64_t slots;
    int taken;    /* of the first round's slots */
    bool shrinks; /* to one slot after a round */
    int64_t room; /* in this and later rounds */
    int64_t left; /* in this round */
};

static enum level cpu_level(const struct mapping *mapping)
{
    return mapping->counts_hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE;
}

static bool spans(struct turn turn)
{
    return turn.kind == TURN_PER_OBJECT && turn.level != LEVEL_HOST;
}

bool mapping_needs_topology(const struct mapping *mapping, const struct host_entry *entry)
{
    if (spans(mapping->dealing) || spans(mapping->ranking))
        return true;
    if (mapping->ranks_per_object)
        return mapping->object != LEVEL_HOST;
    return !mapping->counts_lines && (entry->slot_unit != SLOTS_COUNTED || mapping->cpus_per_rank > 1);
}

static int64_t count_objects(const struct site *site, enum level level)
{
    return site->topology && level != LEVEL_HOST ? topology_count(site->topology, level) : 1;
}

/* The ranks that can each have their CPUs within one object. If none can, they span objects. */
static int64_t count_wide_ranks(const struct mapping *mapping, const struct topology *topology)
{
    struct runs groups = topology_objects(topology, mapping->cpu_group, topology_whole(topology));
    int64_t ranks = 0;
    for (int i = 0; i < groups.count; i++) {
        struct runs cpus = topology_objects(topology, cpu_level(mapping), groups.items[i]);
        ranks += cpus.count / mapping->cpus_per_rank;
        free(cpus.items);
    }
    free(groups.items);
    return ranks > 0 ? ranks : topology_count(topology, cpu_level(mapping)) / mapping->cpus_per_rank;
}

static int64_t listed_slots(const struct mapping *mapping, const struct site *site)
{
    const enum level levels[] = {[SLOTS_COUNTED] = LEVEL_HOST,
                                 [SLOT_PER_HWTHREAD] = LEVEL_HWTHREAD,
                                 [SLOT_PER_CORE] = cpu_level(mapping),
                                 [SLOT_PER_NUMA] = LEVEL_NUMA,
                                 [SLOT_PER_SOCKET] = LEVEL_SOCKET};
    int64_t slots = site->entry->slots * count_objects(site, levels[site->entry->slot_unit]);
    if (mapping->most_per_host)
        slots = minimum(slots, mapping->most_per_host);
    if (mapping->cpus_per_rank <= 1 || !site->topology)
        return slots;
    return minimum(slots, maximum(count_wide_ranks(mapping, site->topology), 1));
}

static int64_t slots_of(const struct mapping *mapping, const struct site *site)
{
    const struct host_entry *entry = site->entry;
    if (mapping->avoids_own_host && site->is_own_host)
        return 0;
    if (mapping->counts_lines)
        return entry->merged_lines + 1;
    int64_t slots = !mapping->ranks_per_object ? listed_slots(mapping, site)
                    : entry->is_repeat         ? 0
                                       : mapping->ranks_per_object * count_objects(site, mapping->object);
    return minimum(slots, entry->max_slots ? entry->max_slots : RANK_LIMIT);
}

static int64_t room_of(const struct mapping *mapping, const struct site *site, int64_t slots)
{
    if (slots == 0 || mapping->has_one_round)
        return slots;
    return site->entry->max_slots ? site->entry->max_slots : INT32_MAX;
}

int64_t mapping_count_slots(const struct mapping *mapping, struct sites sites)
{
    int64_t slots = 0;
    for (int i = 0; i < sites.count; i++)
        slots += slots_of(mapping, &sites.items[i]);
    return slots;
}

int64_t mapping_limit(const struct mapping *mapping, struct sites sites)
{
    int64_t limit = 0;
    for (int i = 0; i < sites.count; i++)
        limit += room_of(mapping, &sites.items[i], slots_of(mapping, &sites.items[i]));
    return limit;
}

static int compare_names(const void *left, const void *right, void *sites)
{
    const struct site *items = sites;
    int first = *(const int *)left;
    int second = *(const int *)right;
    int order = strcasecmp(items[first].entry->name, items[second].entry->name);
    return order ? order : first - second;
}

/* For each site, the position of the first with the same name. From malloc. */
static int *find_namesakes(struct sites sites)
{
    int *sorted = allocate(sites.count, sizeof *sorted);
    int *firsts = allocate(sites.count, sizeof *firsts);
    for (int i = 0; i < sites.count; i++)
        sorted[i] = i;
    qsort_r(sorted, sites.count, sizeof *sorted, compare_names, sites.items);
    for (int i = 0; i < sites.count; i++)
        firsts[sorted[i]] =
            i > 0 && sites.items[sorted[i]].entry->is_repeat ? firsts[sorted[i - 1]] : sorted[i];
    free(sorted);
    return firsts;
}

static int turn_size(struct turn turn, const struct site *site)
{
    return turn.kind == TURN_PER_OBJECT ? (int)maximum(count_objects(site, turn.level), 1) : INT32_MAX;
}

/* A host that is listed several times has one turn, unless the user leaves the order to the list. */
static void merge_namesakes(struct sites sites, struct hand *hands)
{
    int *firsts = find_namesakes(sites);
    for (int i = 0; i < sites.count; i++) {
        if (firsts[i] != i) {
            hands[firsts[i]].slots += hands[i].slots;
            hands[firsts[i]].room += hands[i].room;
            hands[firsts[i]].taken += hands[i].taken;
            hands[i].slots = hands[i].room = hands[i].taken = 0;
        }
    }
    free(firsts);
}

/* Puts the hands that have a rank to take in `active`, and returns their number. */
static int begin_round(struct hand *hands, int count, int *active)
{
    int active_count = 0;
    bool has_taken = false;
    for (int i = 0; i < count; i++) {
        has_taken |= hands[i].taken > 0;
        hands[i].left = minimum(hands[i].slots - hands[i].taken, hands[i].room);
        hands[i].taken = 0;
        hands[i].room -= hands[i].left;
        hands[i].slots = hands[i].shrinks ? minimum(hands[i].slots, 1) : hands[i].slots;
        if (hands[i].left > 0)
            active[active_count++] = i;
    }
    ASSERT(active_count > 0 || has_taken);
    return active_count;
}

static void deal(struct hand *hands, int hand_count, int64_t earlier, int count, int *chosen)
{
    int *active = allocate(hand_count, sizeof *active);
    int active_count = 0;
    for (int64_t rank = -earlier; rank < count;) {
        int players = active_count ? active_count : begin_round(hands, hand_count, active);
        active_count = 0;
        for (int i = 0; i < players; i++) {
            struct hand *hand = &hands[active[i]];
            int64_t end = rank + minimum(hand->turn, hand->left);
            hand->left -= end - rank;
            for (int64_t each = maximum(rank, 0); each < minimum(end, count); each++)
                chosen[each] = active[i];
            rank = end;
            if (hand->left > 0)
                active[active_count++] = active[i];
        }
    }
    free(active);
}

static void renumber(struct turn ranking, struct sites sites, int count, int *chosen)
{
    struct hand *hands = allocate(sites.count, sizeof *hands);
    for (int i = 0; i < sites.count; i++)
        hands[i] = (struct hand){.turn = turn_size(ranking, &sites.items[i]), .room = count};
    for (int rank = 0; rank < count; rank++)
        hands[chosen[rank]].slots++;
    merge_namesakes(sites, hands);
    deal(hands, sites.count, 0, count, chosen);
    free(hands);
}

void mapping_choose(const struct mapping *mapping, struct sites sites, int64_t earlier, int count,
                    int *chosen)
{
    struct hand *hands = allocate(sites.count, sizeof *hands);
    for (int i = 0; i < sites.count; i++) {
        const struct site *site = &sites.items[i];
        int64_t slots = slots_of(mapping, site);
        hands[i] = (struct hand){.turn = turn_size(mapping->dealing, site),
                                 .slots = slots,
                                 .taken = site->taken,
                                 .shrinks = mapping->spreads_excess,
                                 .room = room_of(mapping, site, slots)};
    }
    if (mapping->dealing.kind != TURN_UNSET)
        merge_namesakes(sites, hands);
    deal(hands, sites.count, earlier, count, chosen);
    free(hands);
    if (mapping->ranking.kind != TURN_UNSET)
        renumber(mapping->ranking, sites, count, chosen);
}

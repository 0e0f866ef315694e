// Answers "how many blocks did each confirmed attempt send for these partitions?" from the catalog. Rows are cached
// in tiles, since the readers of a page's partitions all ask for the same ones.
#pragma once

#include "worker/storage/catalog.h"
#include "worker/storage/page_cache.h"
#include "worker/storage/pull.h"

namespace croupier::worker {

// Fills `pull` with the rows of wire/tally.h, and finishes it. `space`, in `cache`, must be new after each change to
// the slot's tallies.
Status ReadTallies(Catalog& catalog, PageCache& cache, std::uint64_t space, const Selection& selection, ByteView cursor,
                   Pull& pull);

}  // namespace croupier::worker

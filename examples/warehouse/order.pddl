; A larger floor than any in the logs, with a spill in the only way to the far shelves.
(define (problem morning-order)
  (:domain learned)
  (:objects dock hall bend north south east - place
            bolts paint tiles - box)
  (:init (at dock) (free) (spill bend)
         (aisle dock hall) (aisle hall dock) (aisle hall east) (aisle east hall)
         (aisle hall bend) (aisle bend hall)
         (aisle bend north) (aisle north bend) (aisle bend south) (aisle south bend)
         (stored bolts north) (stored paint east) (stored tiles dock))
  (:goal (and (stored bolts dock) (stored paint dock) (stored tiles south))))

; A delivery robot with one gripper and a battery. Durations are in seconds, and the battery is in percent.
(define (domain hospital)
  (:requirements :typing :negative-preconditions :durative-actions :numeric-fluents)
  (:types robot tray room)
  (:predicates
    (robot_at ?r - robot ?room - room)
    (in ?t - tray ?room - room)
    (holding ?r - robot ?t - tray)
    (gripper_free ?r - robot)
    (packed ?t - tray)
    (corridor ?from ?to - room)
    (blocked ?from ?to - room)
    (door_closed ?room - room)
    (has_charger ?room - room))
  (:functions (battery ?r - robot))

  (:durative-action move
    :parameters (?r - robot ?from ?to - room)
    :duration (= ?duration 20)
    :condition (and (at start (robot_at ?r ?from))
                    (at start (>= (battery ?r) 10))
                    (over all (corridor ?from ?to))
                    (over all (not (blocked ?from ?to)))
                    (over all (not (door_closed ?to))))
    :effect (and (at start (not (robot_at ?r ?from)))
                 (at start (decrease (battery ?r) 5))
                 (at end (robot_at ?r ?to))))

  ; The door handle needs the gripper.
  (:durative-action open_door
    :parameters (?r - robot ?from ?to - room)
    :duration (= ?duration 8)
    :condition (and (at start (door_closed ?to))
                    (over all (robot_at ?r ?from))
                    (over all (corridor ?from ?to))
                    (over all (gripper_free ?r)))
    :effect (at end (not (door_closed ?to))))

  ; The pharmacy's dispenser packs a tray, so the robot can do something else meanwhile.
  (:durative-action pack
    :parameters (?t - tray)
    :duration (= ?duration 60)
    :condition (at start (not (packed ?t)))
    :effect (at end (packed ?t)))

  (:durative-action pick_up
    :parameters (?r - robot ?t - tray ?room - room)
    :duration (= ?duration 5)
    :condition (and (at start (in ?t ?room))
                    (at start (packed ?t))
                    (at start (gripper_free ?r))
                    (over all (robot_at ?r ?room)))
    :effect (and (at start (not (in ?t ?room)))
                 (at start (not (gripper_free ?r)))
                 (at end (holding ?r ?t))))

  (:durative-action put_down
    :parameters (?r - robot ?t - tray ?room - room)
    :duration (= ?duration 5)
    :condition (and (at start (holding ?r ?t))
                    (over all (robot_at ?r ?room)))
    :effect (and (at start (not (holding ?r ?t)))
                 (at end (gripper_free ?r))
                 (at end (in ?t ?room))))

  (:durative-action charge
    :parameters (?r - robot ?room - room)
    :duration (= ?duration 120)
    :condition (and (over all (robot_at ?r ?room))
                    (over all (has_charger ?room)))
    :effect (at end (assign (battery ?r) 100))))
